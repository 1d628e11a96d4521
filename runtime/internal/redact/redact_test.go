package redact

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/protocol"
)

func TestCredentialsAreHiddenAndTheRestIsKept(t *testing.T) {
	work := protocol.Work{AuthHeader: "x-door", Request: protocol.Request{
		Method: http.MethodPost, Path: "/hook?access_token=t0ken%21&monkey=1&sig=abcd",
		Header: http.Header{
			"Authorization": {"Bearer b3arer"}, "Cookie": {"a=b"}, "X-Api-Key": {"k"}, "X-Hub-Signature-256": {"sha256=00"}, "X-Door": {"d00r"},
			"Idempotency-Key": {"7"}, "X-Author": {"ada"}, protocol.StoredPrefix + "X-Fission-Full-Url": {"/v1/hook?key=abcd&page=2"},
		},
		Body: []byte(`{"user": {"password" : "p\"w", "key": "colour"}, "clientSecret": "s3cret", "code": "FR"}`),
	}}
	want := protocol.FailedDetail{
		Method: http.MethodPost, Path: "/hook?access_token=***&monkey=1&sig=***",
		Headers: http.Header{
			"Authorization": {"***"}, "Cookie": {"***"}, "X-Api-Key": {"***"}, "X-Hub-Signature-256": {"***"}, "X-Door": {"***"},
			"Idempotency-Key": {"7"}, "X-Author": {"ada"}, "X-Fission-Full-Url": {"/v1/hook?key=***&page=2"},
		},
		Body: `{"user": {"password" : "***", "key": "colour"}, "clientSecret": "***", "code": "FR"}`,
	}
	if diff := cmp.Diff(want, Detail(protocol.FailedWork{}, work)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := Error("status 401: b3arer, t0ken!, d00r and s3cret are wrong", work); got != "status 401: ***, ***, *** and *** are wrong" {
		t.Errorf("the error is %q", got)
	}
	if work.Request.Header.Get("Authorization") != "Bearer b3arer" {
		t.Error("the request itself has changed")
	}
}

func TestBodies(t *testing.T) {
	form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	for body, want := range map[string]string{
		"token=abcd&text=hello": "token=***&text=hello",
		`{"token": "abcd"}`:     `{"token": "***"}`,
		"\xff\x00":              "",
	} {
		got := Detail(protocol.FailedWork{}, protocol.Work{Request: protocol.Request{Header: form, Body: []byte(body)}})
		if got.Body != want || want == "" && string(got.BodyBase64) != body {
			t.Errorf("%q is shown as %+v", body, got)
		}
	}
}

func TestCredentialsAreHiddenHoweverABodyWrapsThem(t *testing.T) {
	form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	for _, body := range []string{
		`{"kept": 1, "password": 12345678}`,
		`{"kept": 1, "tokens": ["a]", "12345678"]}`,
		`{"all": {"kept": 1, "credentials": {"value": "12345678"}}}`,
		`{"kept": "postgres://ada:12345678@db/shop"}`,
		`{"payload": "{\"token\":\"12345678\",\"kept\":1}"}`,
		"payload=%7B%22token%22%3A%2212345678%22%2C%22kept%22%3A1%7D",
		"kept=M\xe1laga&password=12345678",
		"--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\n12345678\r\n--b--\r\nkept\xff",
	} {
		request := protocol.Request{Header: form, Body: []byte(body)}
		if strings.HasPrefix(body, "--") {
			request.Header = nil
		}
		got := Detail(protocol.FailedWork{}, protocol.Work{Request: request})
		if shown := got.Body + string(got.BodyBase64); strings.Contains(shown, "12345678") || !strings.Contains(shown, "kept") {
			t.Errorf("%q is shown as %q", body, shown)
		}
	}
}

func TestAnErrorHidesEachCookie(t *testing.T) {
	work := protocol.Work{Request: protocol.Request{Header: http.Header{"Cookie": {"a=b; sid=s3ssion"}}}}
	if got := Error("no session s3ssion", work); got != "no session ***" {
		t.Errorf("the error is %q", got)
	}
}

// A search that began anew at each unclosed list would not end within the tests' time limit.
func TestABodyOfUnclosedListsIsSearchedOnce(t *testing.T) {
	body := strings.Repeat(`"a":[ "token":123456 \"`, 40_000)
	got := Detail(protocol.FailedWork{}, protocol.Work{Request: protocol.Request{Body: []byte(body)}})
	if strings.Contains(got.Body, "123456") {
		t.Error("a token is shown")
	}
}
