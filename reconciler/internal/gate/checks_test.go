package gate

import (
	"net/http"
	"testing"

	"gitfn.dev/gitfn/internal/mask"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestMismatch(t *testing.T) {
	for name, tc := range map[string]struct {
		expect v1.Expectation
		status int
		want   string
	}{
		"any success by default":   {status: 204},
		"a redirect is no success": {status: 302, want: `got status 302, with "a b"`},
		"an expected error":        {expect: v1.Expectation{Status: 404}, status: 404},
		"another status":           {expect: v1.Expectation{Status: 201}, status: 200, want: `got status 200, not 201, with "a b"`},
		"the body but its newline": {expect: v1.Expectation{Body: new("a b"), Contains: " b"}, status: 200},
		"an empty body":            {expect: v1.Expectation{Body: new("")}, status: 200, want: `got "a b", not ""`},
		"a missing text":           {expect: v1.Expectation{Contains: "c"}, status: 200, want: `got "a b", which lacks "c"`},
		"a header in any case":     {expect: v1.Expectation{Headers: map[string]string{"content-type": "text/"}}, status: 200},
		"a missing header":         {expect: v1.Expectation{Headers: map[string]string{"Etag": ""}}, status: 200, want: "got no header Etag"},
		"another value": {
			expect: v1.Expectation{Headers: map[string]string{"Content-Type": "json"}}, status: 200,
			want: `got the header Content-Type: "text/plain", which lacks "json"`,
		},
	} {
		if got := mismatch(tc.expect, tc.status, http.Header{"Content-Type": {"text/plain"}}, "a b\n", mask.Secrets{}); got != tc.want {
			t.Errorf("%s: %q, want %q", name, got, tc.want)
		}
	}
}
