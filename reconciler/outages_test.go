package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestOutageOfStorageClonesNothing(t *testing.T) {
	var away atomic.Bool
	var refused, downloads atomic.Int64
	in := install(t, admitAll, func(config *Config) {
		storage := config.Storage
		config.Storage.Client = &wire.Client{URL: storage.URL, Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if away.Load() && r.Method == http.MethodPut && strings.Contains(r.URL.Path, "sha256") {
				refused.Add(1)
				return nil, errors.New("storage is away")
			}
			return storage.Transport.RoundTrip(r)
		})}
	})
	repo := gitserver.New(t)
	repo.Write("app.yaml", harness.Environment("node"))
	writeCode(repo, "one")
	commit := repo.CommitAndPush("First")
	server, err := url.Parse(repo.HTTP(gitserver.HTTPOptions{}).URL)
	in.must(err)
	counter := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.SetURL(server); r.In.Method == http.MethodPost {
			downloads.Add(1)
		}
	}})
	defer counter.Close()

	away.Store(true)
	in.add("shop", counter.URL)
	poll.Until(t, "several attempts have failed", func() bool { return refused.Load() >= 4 })
	in.await("shop", v1.Pending, "storage is away")
	away.Store(false)
	in.await("shop", v1.Live, commit)
	if n := downloads.Load(); n != 1 {
		t.Errorf("the source was downloaded %d times", n)
	}
}

func TestStuckRepositoryHoldsUpNoOther(t *testing.T) {
	in := install(t, admitAll)
	stuck, sound := in.follow("stuck", harness.Environment("node")), in.follow("sound", harness.Environment("node"))
	in.await("stuck", v1.Live, "")
	first := in.deploy("sound", sound, "one")[0]

	var caught atomic.Bool
	freed := make(chan struct{})
	free := sync.OnceFunc(func() { close(freed) })
	defer free()
	in.stall.Store(new(func(object client.Object) {
		if channel, ok := object.(*v1.Channel); ok && channel.Spec.Repository.Namespace == "stuck" {
			caught.Store(true)
			<-freed
		}
	}))
	late := stuck.CommitAndPush("Never quite flips")
	poll.Until(t, "the flip is stuck", caught.Load)
	in.deploy("sound", sound, "two")

	in.edit("stuck", `{"spec": {"trial": "All"}}`) // Its follower must now stop, and cannot.
	in.askRollback("sound", first)
	in.await("sound", v1.Suspended, first)

	free()
	in.await("stuck", v1.Live, late)
}

func TestFlipsThatWantOneNameDoNotBothHappen(t *testing.T) {
	in := install(t, admitAll, func(config *Config) {
		config.Grants = grants.Grants{{Namespace: "second", Namespaces: []string{"first"}}}
	})
	var caught atomic.Bool
	freed := make(chan struct{})
	free := sync.OnceFunc(func() { close(freed) })
	defer free()
	in.stall.Store(new(func(object client.Object) {
		if channel, ok := object.(*v1.Channel); ok && channel.Spec.Repository.Namespace == "first" && len(channel.Spec.Serving) > 0 {
			caught.Store(true)
			<-freed
		}
	}))
	in.follow("first", harness.Environment("node"))
	poll.Until(t, "the first flip is under way", caught.Load)
	in.follow("second", strings.Replace(harness.Environment("node"), "{name:", "{namespace: first, name:", 1))
	poll.Until(t, "the second has come as far as its flip", func() bool {
		var releases v1.ReleaseList
		return in.List(t.Context(), &releases) == nil && len(releases.Items) == 2
	})
	// A third has time to go all the way, so the second had time too.
	in.follow("third", harness.Environment("node"))
	in.await("third", v1.Live, "")
	free()
	in.await("first", v1.Live, "")
	in.await("second", v1.Rejected, "belongs to Repository first/main")
}

func TestStuckRouterHoldsUpNoRollback(t *testing.T) {
	var stuck atomic.Bool
	in := install(t, admitAll, func(config *Config) {
		config.Router = protocol.Router{Client: &wire.Client{URL: "http://router", Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if stuck.Load() {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			return confirmingRouter{}.RoundTrip(r)
		})}}
	})
	commits := in.deploy("shop", in.follow("shop", harness.Environment("node")), "one", "two", "three")
	stuck.Store(true)
	for _, commit := range []string{commits[1], commits[0]} {
		in.askRollback("shop", commit)
		poll.Until(t, "the other routers can see the rollback", func() bool { return in.channel("shop").Spec.Serving[0].Revision == commit })
	}
}

// warnings is a log that keeps the messages of warnings.
type warnings struct {
	slog.Handler
	seen *sync.Map
}

func (w warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w warnings) WithAttrs([]slog.Attr) slog.Handler               { return w }

func (w warnings) Handle(_ context.Context, record slog.Record) error {
	w.seen.Store(record.Message, true)
	return nil
}

type refusingStatuses struct{ client.Client }

type refusingWriter struct{ client.SubResourceWriter }

func (c refusingStatuses) Status() client.SubResourceWriter { return refusingWriter{c.Client.Status()} }

func (refusingWriter) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	return errors.New("forbidden")
}

func TestStatusThatCannotBeWrittenIsAWarning(t *testing.T) {
	log := warnings{slog.DiscardHandler, &sync.Map{}}
	in := install(t, admitAll, func(config *Config) {
		config.Log, config.Cluster.Client = slog.New(log), refusingStatuses{config.Cluster.Client}
	})
	in.follow("shop", harness.Environment("node"))
	poll.Until(t, "the log warns", func() bool {
		_, warned := log.seen.Load("cannot write the status, so it may be out of date; trying again")
		return warned
	})
}
