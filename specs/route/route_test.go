package route

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "gitfn.dev/gitfn/specs/v1"
)

type spec = v1.HTTPTriggerSpec

// mustParse reads the short form, in which "/a//*" is the prefix "/a/".
func mustParse(t testing.TB, short string) *Route {
	t.Helper()
	s, err := ParseShort(short)
	if err != nil {
		t.Fatal(err)
	}
	r, err := Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestShortForms(t *testing.T) {
	get := []string{"GET"}
	for short, want := range map[string]spec{
		"GET /a/{b}":          {Methods: get, Path: "/a/{b}"},
		"/a":                  {Methods: get, Path: "/a"},
		" GET, POST  /a ":     {Methods: []string{"GET", "POST"}, Path: "/a"},
		"GET /docs/*":         {Methods: get, Prefix: "/docs"},
		"/*":                  {Methods: get, Prefix: "/"},
		"PUT example.com/a":   {Methods: []string{"PUT"}, Host: "example.com", Path: "/a"},
		"example.com:8080/":   {Methods: get, Host: "example.com:8080", Path: "/"},
		"GET /a/{b:[a-z ]*}":  {Methods: get, Path: "/a/{b:[a-z ]*}"},
		"GET [::1]:80/{a:.*}": {Methods: get, Host: "[::1]:80", Path: "/{a:.*}"},
	} {
		got, err := ParseShort(short)
		if d := cmp.Diff(want, got); err != nil || d != "" {
			t.Errorf("%q: %v (-want +got):\n%s", short, err, d)
		}
	}
	for _, short := range []string{
		"", "GET", "GET hello", "GET/a", "get /a", "GET https://example.com/a", "/a GET", "GET /a/*/b",
	} {
		_, err := ParseShort(short)
		bad, ok := errors.AsType[*Error](err)
		if !ok || bad.Field != "route" || !strings.Contains(bad.Message, "; ") {
			t.Errorf("%q: got %v, want a cause and a fix for the field route", short, err)
		}
	}
}

func TestFaultsNameTheFieldAndTheFix(t *testing.T) {
	for _, tc := range []struct {
		spec        spec
		field, text string
	}{
		{spec{}, "path", "set path or prefix"},
		{spec{Path: "/a", Prefix: "/a"}, "prefix", "keep one"},
		{spec{Path: "a"}, "path", `start with "/"`},
		{spec{Path: "/a?b=1"}, "path", "query"},
		{spec{Path: "/100%"}, "path", "%25"},
		{spec{Path: "/a\nb"}, "path", "control"},
		{spec{Path: "/a/*"}, "path", "use a prefix"},
		{spec{Path: "/{a"}, "path", "not closed"},
		{spec{Path: "/a}"}, "path", "closes nothing"},
		{spec{Path: "/{}"}, "path", "use letters"},
		{spec{Path: "/{a...}"}, "path", "{a:.*}"},
		{spec{Path: "/{a_b}/{A-B}"}, "path", "twice"},
		{spec{Path: "/{a:}"}, "path", "write {a}"},
		{spec{Path: "/{a:x)(y}"}, "path", "RE2"},
		{spec{Path: `/{a:\Qx}{b:\Qy\E}`}, "path", "RE2"},
		{spec{Path: strings.Repeat("/a", 2000)}, "path", "2048"},
		{spec{Prefix: "/{a:.*}"}, "prefix", "use path"},
		{spec{Path: "/", Methods: []string{"get"}}, "methods", `use "GET"`},
		{spec{Path: "/", Methods: []string{"BREW"}}, "methods", "one of GET"},
		{spec{Path: "/", Host: "*.example.com"}, "host", "wildcard"},
		{spec{Path: "/", Host: "https://example.com/"}, "host", "port"},
		{spec{Path: "/", Host: "a b"}, "host", "not a host name"},
		{spec{Path: "/", Host: "a:99999"}, "host", "65535"},
		{spec{Path: "/", Visibility: "private"}, "visibility", "Internal"},
	} {
		_, err := Parse(tc.spec)
		bad, ok := errors.AsType[*Error](err)
		if !ok || bad.Field != tc.field || !strings.Contains(bad.Message, tc.text) {
			t.Errorf("%+v: got %#v, want %q in the field %s", tc.spec, err, tc.text, tc.field)
		}
	}
}

func TestRoutesThatTieShareAClaim(t *testing.T) {
	want := []string{"GET example.com/a/{}", "POST example.com/a/{}"}
	if d := cmp.Diff(want, mustParse(t, "POST,GET,GET Example.COM/a/{b}").Claims()); d != "" {
		t.Errorf("claims (-want +got):\n%s", d)
	}
	for pair, conflict := range map[[2]string]bool{
		{"/a/{x}", "/a/{y}"}:               true,
		{"/a/{x}", "/a/{y:[^/]+}"}:         true,
		{"/{x:[0-9]+}", "/{y:[0-9]+}"}:     true,
		{"/café", "/caf%c3%a9"}:            true,
		{"GET,PUT /a", "PUT /a"}:           true,
		{"A.com/a", "a.com./a"}:            true,
		{"GET /a", "HEAD /a"}:              false,
		{"/a", "/a/"}:                      false,
		{"/a", "/a/*"}:                     false,
		{"/a/*", "/a//*"}:                  false,
		{"/a/b", "/a%2Fb"}:                 false,
		{"/{x:.*}/b", "/{x:.*}%2Fb"}:       false,
		{"/{x}", "/%7B%7D"}:                false,
		{"/a/*", "/a%20(prefix)"}:          false,
		{"a.com/a", "/a"}:                  false,
		{"a.com/a", "a.com:80/a"}:          false,
		{"/{x:[0-9]+}", "/{x:[a-z]+}"}:     false,
		{"/{name}.json", "/{name}.yaml"}:   false,
		{"/{name}.json", "/{other}.json"}:  true,
		{"/{a:.*}/x/{b}", "/{c:.*}/x/{d}"}: true,
	} {
		first := mustParse(t, pair[0]).Claims()
		got := slices.ContainsFunc(mustParse(t, pair[1]).Claims(), func(c string) bool {
			return slices.Contains(first, c)
		})
		if got != conflict {
			t.Errorf("%q conflict: %t, want %t", pair, got, conflict)
		}
	}
}
