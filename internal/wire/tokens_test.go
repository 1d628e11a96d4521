package wire

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func accepts(e Endpoint, token string) bool {
	request, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set(TokenHeader, token)
	e.AuthenticateScoped(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
		func(*http.Request, Scope) bool { return true }).ServeHTTP(answer, request)
	return answer.Code == http.StatusOK
}

func TestSharedKeyEndsAndNeverStandsForAPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := Endpoint{Token: "own", Shared: SharedKey{"shared", time.Now().Add(time.Hour)}, Pods: &PodTokens{}}
		if accepts(e, Delegate("shared", Scope{Caller: "a/b", Pod: "gone"})) {
			t.Error("a signature keeps a pod's token alive")
		}
		for _, want := range []bool{true, false} {
			for _, token := range []string{"shared", Delegate("shared", Scope{Caller: "a/b"})} {
				if accepts(e, token) != want {
					t.Errorf("%s is accepted: %v", token, !want)
				}
			}
			time.Sleep(time.Hour)
		}
		for _, token := range []string{"", Delegate("", Scope{Caller: "a/b"}), CallerToken("", "router")} {
			if accepts(Endpoint{Calls: Calls{"router": {"/"}}}, token) || accepts(e, token) {
				t.Errorf("%q is accepted", token)
			}
		}
	})
}

func TestFollowerKeepsTokensWhileTheirIssuerIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lasting := Delegate("k", Scope{Pod: "1"})
		brief := Delegate("k", Scope{Pod: "2"})
		late := Delegate("k", Scope{Pod: "3"})
		issuers, router := make(chan *PodTokens), Endpoint{Token: "own", Pods: &PodTokens{}}
		term, resign := context.WithCancel(t.Context())
		endpoint, client := InMemory()
		//nolint:errcheck // It ends with the test.
		go endpoint.Serve(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			issuer := <-issuers
			if term.Err() == nil {
				r = r.WithContext(term)
			}
			issuer.ServeStream(w, r)
		}))
		go router.Pods.Follow(t.Context(), client)
		want := func(when string, wanted ...bool) {
			t.Helper()
			synctest.Wait()
			for i, token := range []string{lasting, brief, late} {
				if accepts(router, token) != wanted[i] {
					t.Errorf("%s, token %d is accepted: %v", when, i, !wanted[i])
				}
			}
		}

		first, second := &PodTokens{}, &PodTokens{}
		first.Hold(Fingerprint(lasting))
		first.Hold(Fingerprint(brief))
		issuers <- first
		want("at first", true, true, false)
		resign()
		want("with no issuer", true, true, false)
		release := second.Hold(Fingerprint(lasting))
		issuers <- second
		want("with the next issuer", true, false, false)
		release()
		time.AfterFunc(2*unknownTokenWait+time.Second, func() { second.Hold(Fingerprint(late)) })
		want("when news comes after the request", false, false, true)
	})
}

func TestCallersStopSendingTheSharedKeyBeforeItEnds(t *testing.T) {
	server := httptest.NewServer(Handle(func(r *http.Request, _ None) (string, error) {
		return r.Header.Get(TokenHeader), nil
	}))
	defer server.Close()
	for left, want := range map[time.Duration]string{time.Hour: "shared", clockSkew / 2: "own"} {
		var got string
		err := SharedKey{"shared", time.Now().Add(left)}.Dial(server.URL, "own").Call(t.Context(),
			http.MethodGet, "/", nil, &got)
		if err != nil || got != want {
			t.Errorf("with %v left, it sends %q (%v)", left, got, err)
		}
	}
}

func TestVouchedTokenOutlastsARestartOfStorage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := Delegate("k", Scope{Build: "shop", Pod: "1"})
		var current atomic.Pointer[http.Transport]
		start := func(ctx context.Context) Endpoint {
			listener, transport := Pipe()
			storage, mux := Endpoint{Listener: listener, Token: "own", Pods: &PodTokens{}}, http.NewServeMux()
			mux.HandleFunc("PUT "+PodTokensPath+"/{fingerprint}", storage.Pods.ServeVouch)
			go Serve(ctx, listener, mux) //nolint:errcheck // It ends with ctx.
			current.Store(transport)
			return storage
		}
		firstRun, stop := context.WithCancel(t.Context())
		first := start(firstRun)
		building, endBuild := context.WithCancel(t.Context())
		toStorage := roundTripFunc(func(r *http.Request) (*http.Response, error) { return current.Load().RoundTrip(r) })
		go Vouch(building, &Client{URL: "http://storage", Transport: toStorage}, token)
		if !accepts(first, token) {
			t.Error("the token is refused")
		}
		stop()
		time.Sleep(time.Minute)
		second := start(t.Context())
		if !accepts(second, token) {
			t.Error("the token is refused after the restart")
		}
		endBuild()
		if synctest.Wait(); accepts(second, token) {
			t.Error("the token outlives its build")
		}
	})
}
