package leader

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/test/support/apiserver"
	"gitfn.dev/gitfn/test/support/poll"
)

// election is the replicas of one part.
type election struct {
	*testing.T
	api     *rest.Config
	leading atomic.Int32
}

func newElection(t *testing.T) *election {
	t.Parallel()
	return &election{T: t, api: apiserver.Config(t)}
}

type candidate struct {
	server *httptest.Server
	// cutOff keeps it from the API server.
	cutOff, leads, standsBy atomic.Bool
	stop                    func()
}

type gated struct {
	http.RoundTripper
	closed *atomic.Bool
}

func (g gated) RoundTrip(r *http.Request) (*http.Response, error) {
	if g.closed.Load() {
		<-r.Context().Done()
		return nil, errors.New("the API server is silent")
	}
	return g.RoundTripper.RoundTrip(r)
}

// join starts a replica. As the leader it answers with its name and the request, and
// at /stream it then hangs.
func (e *election) join(name string) *candidate {
	c := &candidate{server: httptest.NewUnstartedServer(nil)}
	api := rest.CopyConfig(e.api)
	api.Wrap(func(next http.RoundTripper) http.RoundTripper { return gated{next, &c.cutOff} })
	seat := New(Config{
		REST: api, Namespace: kube.SystemNamespace, Lease: "part", Pod: name,
		Address: c.server.Listener.Addr().String(),
		Standby: func() { c.standsBy.Store(true) }, Log: slog.New(slog.DiscardHandler),
		Lead: func(ctx context.Context, listener net.Listener) error {
			if e.leading.Add(1) > 1 {
				e.Errorf("%s leads beside another", name)
			}
			defer e.leading.Add(-1)
			c.leads.Store(true)
			defer c.leads.Store(false)
			defer time.Sleep(3 * retryPeriod) // A slow stop, which the next leader must wait for.
			return wire.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				fmt.Fprintf(w, "%s %s %s%s\n", name, r.RequestURI, body, r.Header.Get(forwardedHeader))
				if r.URL.Path == "/stream" {
					_ = http.NewResponseController(w).Flush()
					<-r.Context().Done()
				}
			}))
		},
	})
	c.server.Config.Handler = seat
	c.server.Start()
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := seat.Run(ctx); err != nil {
			e.Error(err)
		}
	}()
	c.stop = func() {
		cancel()
		<-stopped
		c.server.Close()
	}
	e.Cleanup(c.stop)
	poll.Until(e.T, name+" leads or stands by", func() bool { return c.leads.Load() || c.standsBy.Load() })
	return c
}

// want posts to a replica, and returns the rest of the answer.
func (e *election) want(leader string, through *candidate, target string) io.Reader {
	e.Helper()
	resp, err := http.Post(through.server.URL+target, "", strings.NewReader("body"))
	if err != nil {
		e.Fatal(err)
	}
	e.Cleanup(func() { resp.Body.Close() })
	rest := bufio.NewReader(resp.Body)
	if got, _ := rest.ReadString('\n'); got != leader+" "+target+" body\n" {
		e.Fatalf("got %q, want an answer from %s", got, leader)
	}
	return rest
}

func TestStandbyPassesRequestsOnAndTakesOver(t *testing.T) {
	e := newElection(t)
	a, b := e.join("a"), e.join("b")
	e.want("a", a, "/x")
	e.want("a", b, "//a/../b%2F?q=1;2")
	stream := e.want("a", b, "/stream")

	a.stop()
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the stream ended as if it were complete")
	}
	e.want("b", b, "/waits-for-the-election")
}

func TestCleanStopGivesUpTheLease(t *testing.T) {
	e := newElection(t)
	e.join("a").stop()
	lease, err := coordinationv1.NewForConfigOrDie(e.api).Leases(kube.SystemNamespace).Get(
		t.Context(), "part", metav1.GetOptions{})
	if err != nil || *lease.Spec.HolderIdentity != "" {
		t.Errorf("got %v, %v; want a Lease with no holder", lease, err)
	}
}

func TestLeaderThatIsCutOffStopsFirstAndStandsAgain(t *testing.T) {
	e := newElection(t)
	a, b := e.join("a"), e.join("b")
	a.cutOff.Store(true)
	poll.Until(t, "a stops", func() bool { return !a.leads.Load() })
	e.want("b", b, "/waits-for-the-election")
	a.cutOff.Store(false)
	e.want("b", a, "/x")
	b.stop()
	e.want("a", a, "/x")
}
