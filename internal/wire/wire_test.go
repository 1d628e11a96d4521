package wire

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
)

func TestCallsNeedTheTokenAndKeepTheirKindOfFailure(t *testing.T) {
	endpoint, client := InMemory()
	//nolint:errcheck // It ends with the test.
	go endpoint.Serve(t.Context(), Handle(func(r *http.Request, in string) (string, error) {
		switch in {
		case "code":
			return "", fmt.Errorf("build: %w", Reject("line %d", 7))
		case "platform":
			return "", errors.New("disk full")
		}
		return in + r.Header.Get(TokenHeader), nil
	}))

	var out string
	if err := client.Call(t.Context(), http.MethodPost, "/", "echo", &out); err != nil || out != "echo" {
		t.Errorf("got %q, %v", out, err)
	}
	err := client.Call(t.Context(), http.MethodPost, "/", "code", nil)
	if !IsRejection(err) || err.Error() != "build: line 7" {
		t.Errorf("a rejection came as %v", err)
	}
	if err := client.Call(t.Context(), http.MethodPost, "/", "platform", nil); err == nil || IsRejection(err) {
		t.Errorf("a failure of the platform came as %v", err)
	}
	for _, token := range []string{"", "wrong"} {
		stranger := Client{
			URL: client.URL, Transport: WithHeader(client.Transport.(headerTransport).next, TokenHeader, token),
		}
		err := stranger.Call(t.Context(), http.MethodPost, "/", "echo", nil)
		if StatusOf(err) != http.StatusUnauthorized {
			t.Errorf("token %q: %v", token, err)
		}
	}
}
