package replicas

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

func confirms(http.ResponseWriter, *http.Request)    {}
func lags(_ http.ResponseWriter, r *http.Request)    { <-r.Context().Done() }
func drains(w http.ResponseWriter, _ *http.Request)  { w.WriteHeader(http.StatusServiceUnavailable) }
func refuses(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }

// router starts a server. With no handler, it has died.
func router(t *testing.T, name string, ready bool, handler http.HandlerFunc) replica {
	if handler == nil {
		// Another test's server could be given a port that was merely closed.
		return replica{name, "127.0.0.1", 1, ready}
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return replica{name, "127.0.0.1", server.Listener.Addr().(*net.TCPAddr).Port, ready}
}

// service is a list of routers that a test can change.
type service struct {
	mu      sync.Mutex
	routers []replica
}

func (s *service) set(routers ...replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routers = routers
}

func (s *service) await(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	routers := &Routers{service: protocol.Router{Client: wire.Dial("", "token")}, list: func() []replica {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.routers
	}}
	return routers.AwaitSequence(ctx, "main", 2)
}

func TestWhichRoutersHoldUpACommit(t *testing.T) {
	for name, tc := range map[string]struct {
		ready   bool
		handler http.HandlerFunc
		holdsUp bool
	}{
		"one that has it does not":           {true, confirms, false},
		"one that lags does":                 {true, lags, true},
		"one that fails does":                {true, refuses, true},
		"one that has died does not":         {true, nil, false},
		"one that drains does not":           {true, drains, false},
		"a silent one out of service cannot": {false, lags, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var s service
			s.set(router(t, "good", true, confirms), router(t, "other", tc.ready, tc.handler))
			if !tc.holdsUp {
				if err := s.await(time.Minute); err != nil {
					t.Error(err)
				}
			} else if err := s.await(3 * askTimeout); !errors.Is(err, context.DeadlineExceeded) ||
				!strings.Contains(err.Error(), "other: ") {
				t.Errorf("got %v, want a timeout that names the router", err)
			}
		})
	}
}

func TestNoCommitIsLiveWithoutARouter(t *testing.T) {
	var s service
	if err := s.await(100 * time.Millisecond); err == nil || !strings.Contains(err.Error(), "no router runs") {
		t.Errorf("with none, got %v", err)
	}
	s.set(router(t, "dead", true, nil))
	if err := s.await(100 * time.Millisecond); err == nil {
		t.Error("a dead router confirmed")
	}
}

func TestRoutersThatComeAndGoMeanwhile(t *testing.T) {
	var s service
	asked := make(chan string, 100)
	fresh := router(t, "fresh", false, func(_ http.ResponseWriter, r *http.Request) { asked <- r.URL.Path })
	good := router(t, "good", true, confirms)
	s.set(good, router(t, "lost", true, func(w http.ResponseWriter, r *http.Request) {
		s.set(good, fresh)
		lags(w, r)
	}))
	if err := s.await(time.Minute); err != nil || len(asked) == 0 || <-asked != "/channels/main/2" {
		t.Errorf("got %v, or the new router was not asked", err)
	}
}

func TestReplicasComeFromTheNamedPort(t *testing.T) {
	var slice discoveryv1.EndpointSlice
	err := json.Unmarshal(
		[]byte(`{"ports": [{"name": "admin", "port": 1}, {"name": "internal", "port": 2}]}`), &slice)
	if err != nil {
		t.Fatal(err)
	}
	slice.Endpoints = []discoveryv1.Endpoint{
		{Addresses: []string{"::1"}, TargetRef: &corev1.ObjectReference{Name: "a"}},
		{
			Addresses:  []string{"::2"},
			TargetRef:  &corev1.ObjectReference{Name: "b"},
			Conditions: discoveryv1.EndpointConditions{Ready: new(false)},
		},
	}
	got := replicasOf(&slice, "internal")
	if len(got) != 2 || got[0].address() != "[::1]:2" || !got[0].ready || got[1].ready {
		t.Errorf("got %v", got)
	}
}
