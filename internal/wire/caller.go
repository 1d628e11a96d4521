package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// Calls lists, for each caller, what it may ask of one Endpoint. An entry is a path prefix, such
// as "/functions/", or a method and a path prefix, such as "GET /keys".
type Calls map[string][]string

func (c Calls) allow(caller string, r *http.Request) bool {
	return slices.ContainsFunc(c[caller], func(call string) bool {
		return strings.HasPrefix(r.URL.Path, strings.TrimPrefix(call, r.Method+" "))
	})
}

// CallerToken returns the token that identifies a caller to the Endpoint whose Token is key.
func CallerToken(key, caller string) string { return caller + ":" + Derive(key, "caller "+caller) }

// Derive returns a secret for one purpose. The token cannot be recovered from it.
func Derive(token, purpose string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(purpose))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Fingerprint lets a part recognise a token that it must not be able to use.
func Fingerprint(token string) string { return Derive(token, "fingerprint") }

// TokenMatches compares in constant time. An empty token matches nothing.
func TokenMatches(got, want string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(got), []byte(want)) == 1
}

// Authenticate refuses a request unless its token allows the call. It removes the token before
// it passes the request to next.
func (e Endpoint) Authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := e.authorize(r); err != nil {
			Fail(w, err)
			return
		}
		r.Header.Del(TokenHeader)
		next.ServeHTTP(w, r)
	})
}

func (e Endpoint) authorize(r *http.Request) error {
	token := r.Header.Get(TokenHeader)
	if TokenMatches(token, e.Token) || TokenMatches(token, e.Shared.validIn(0)) {
		return nil
	}
	caller, _, _ := strings.Cut(token, ":")
	if e.Token == "" || !TokenMatches(token, CallerToken(e.Token, caller)) {
		return Errorf(http.StatusUnauthorized, "missing or wrong token")
	}
	if !e.Calls.allow(caller, r) {
		return Errorf(http.StatusForbidden,
			"the token of %s is not good for %s %.200q; protocol.Calls lists what each part may call",
			caller, r.Method, r.URL.Path)
	}
	return nil
}
