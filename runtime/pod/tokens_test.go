package pod

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// scopeOf returns what a router that follows the backend makes of a token.
func (s *rig) scopeOf(token string) (scope wire.Scope, good bool) {
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set(wire.TokenHeader, token)
	router := wire.Endpoint{Token: "the router's key", Pods: s.backend.Tokens()}
	router.AuthenticateScoped(http.NotFoundHandler(), func(_ *http.Request, got wire.Scope) bool {
		scope, good = got, true
		return true
	}).ServeHTTP(httptest.NewRecorder(), request)
	return scope, good
}

func (s *rig) loadedWithToken() (backend.Instance, string) {
	i, name := s.generic(nodeRuntime)
	if err := i.Load(s.Context(), helloLoad(nodeRuntime, io.Discard)); err != nil {
		s.Fatal(err)
	}
	s.pass(time.Second)
	return i, s.fetchers[name].load.Token
}

func TestTokenOutlastsPoolmgrAndEndsWithItsPod(t *testing.T) {
	simulate(t, func(s *rig) {
		first, firstToken := s.loadedWithToken()
		_, secondToken := s.loadedWithToken()
		earlier := s.backend
		found := s.restart()
		for _, s.backend = range []*Backend{earlier, s.backend} {
			if _, good := s.scopeOf(firstToken); !good {
				s.Fatal("a change of poolmgr has ended a token")
			}
		}
		for _, f := range found {
			if f.Endpoint().ID == first.Endpoint().ID {
				f.Stop(s.Context())
			}
		}
		s.pass(time.Second)
		if _, good := s.scopeOf(firstToken); good {
			s.Error("a token outlives its pod")
		}
		if _, good := s.scopeOf(secondToken); !good {
			s.Error("a token has ended with another pod of its function")
		}
	})
}

func TestPodFromBeforeThePartsHadOwnKeysServesUntilItIsReplaced(t *testing.T) {
	simulate(t, func(s *rig) {
		old, _ := s.loadedWithToken()
		call := old.Endpoint().Token
		s.config.Token, s.config.SharedKey = "poolmgr's own", s.config.Token
		found := s.restart()
		if len(found) != 1 || found[0].Endpoint().Token != call || found[0].Stamp != "" {
			s.Fatalf("want the pod adopted with its call token, and out of date: %+v", found)
		}
		oldToken := wire.Delegate(s.config.SharedKey, wire.Scope{Caller: "shop/hello", Archives: []string{v1.ChecksumOf(nil).Sum}})
		if _, good := s.scopeOf(oldToken); !good {
			s.Error("its token is refused")
		}
		found[0].Stop(s.Context())
		s.pass(time.Second)
		if _, good := s.scopeOf(oldToken); good {
			s.Error("its token outlives it")
		}
	})
}
