package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Calls lists, for each caller, what it may ask of one Endpoint. An entry is the
// start of a path, such as "/functions/", or a method and that, such as "GET /keys".
type Calls map[string][]string

func (c Calls) allow(caller string, r *http.Request) bool {
	return slices.ContainsFunc(c[caller], func(call string) bool {
		return strings.HasPrefix(r.URL.Path, strings.TrimPrefix(call, r.Method+" "))
	})
}

// CallerToken returns the token with which caller proves its name to the Endpoint whose Token is key.
func CallerToken(key, caller string) string { return caller + ":" + Derive(key, "caller "+caller) }

// Derive returns a secret for one purpose, from which token cannot be told.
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

// SharedKey is the one key that all parts had before each got its own. While an
// upgrade replaces them, old and new parts call each other, and only this key is
// known to both. The zero value is that of an installation that never had one.
type SharedKey struct {
	Key string
	// Until is when Endpoints stop accepting it.
	Until time.Time
}

// clockSkew is how much earlier callers stop sending a SharedKey.
const clockSkew = 10 * time.Minute

// validIn returns the key if it is still accepted after a delay, and "" if not.
func (s SharedKey) validIn(delay time.Duration) string {
	if time.Until(s.Until) > delay {
		return s.Key
	}
	return ""
}

// Dial is the package's Dial, but sends the shared key in place of token while that is accepted.
func (s SharedKey) Dial(url, token string) *Client {
	tcp := TCP()
	own, shared := WithHeader(tcp, TokenHeader, token), WithHeader(tcp, TokenHeader, s.Key)
	return &Client{URL: url, Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if s.validIn(clockSkew) != "" {
			return shared.RoundTrip(r)
		}
		return own.RoundTrip(r)
	})}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Authenticate refuses a request unless its token is good for it, and hides the token from next.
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
		return Errorf(http.StatusForbidden, "the token of %s is not good for %s %.200q; protocol.Calls lists what each part may call",
			caller, r.Method, r.URL.Path)
	}
	return nil
}
