package wire

import (
	"net/http"
	"time"
)

// SharedKey is the single key that all parts used in earlier releases. During a rolling upgrade,
// old and new parts call each other, and this is the only key that both know. The zero value
// stands for an installation that never had one.
type SharedKey struct {
	Key string
	// Until is when Endpoints stop accepting it.
	Until time.Time
}

// clockSkew is how long before Until callers stop sending a SharedKey, in case clocks differ.
const clockSkew = 10 * time.Minute

// validIn returns the key if it is still accepted after a delay, and "" if not.
func (s SharedKey) validIn(delay time.Duration) string {
	if time.Until(s.Until) > delay {
		return s.Key
	}
	return ""
}

// Dial is like the function Dial, but sends the shared key in place of token for as long as
// Endpoints accept it.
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
