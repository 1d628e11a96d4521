// Package reconciler takes commits from git to live.
//
// Everything in a commit is prepared out of sight, and one write to its Channel
// makes all of it live. Nothing that users wrote changes before that write, so a
// failure or a crash has nothing to undo.
package reconciler

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/drain"
	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/reconciler/internal/admin"
	"gitfn.dev/gitfn/reconciler/internal/collector"
	"gitfn.dev/gitfn/reconciler/internal/journal"
	"gitfn.dev/gitfn/reconciler/internal/mirror"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/traffic"
	"gitfn.dev/gitfn/specs"
)

// Config connects the reconciler to the other parts.
type Config struct {
	Cluster *kube.Cluster
	// REST is what Cluster was connected with.
	REST    *rest.Config
	View    *live.View
	Storage protocol.Storage
	Builder protocol.Builder
	Pool    protocol.Pool
	Router  Routers
	Timer   protocol.Timer
	Queue   protocol.Queue

	// Admin is the listener for probes, metrics and client commands.
	Admin      net.Listener
	AdminToken string
	// PrivateMetrics serves all of /metrics without a token, since only this machine's users reach Admin.
	PrivateMetrics bool
	// SignIn, if set, is good for one link to the dashboard.
	SignIn api.SignIn
	// OnReady, if set, is called once the listener's /readyz says so.
	OnReady func()
	// PublicURL is where the router serves, for the log.
	PublicURL string
	// Dir holds copies of remote sources. Losing it costs only time.
	Dir    string
	Limits specs.Limits
	// Grants is what tenants get beyond the default. View must have the same.
	Grants grants.Grants
	// AgeKeys, if set, returns the key file for Repositories that have no decryption.
	AgeKeys func() ([]byte, error)
	// DryRun shows the API server each changed object before any of its code runs, for admission policy.
	DryRun bool
	// CallersRights has the /v2 API act with its caller's Kubernetes token, and not with gitfn's own.
	CallersRights bool

	Metrics *prometheus.Registry
	Log     *slog.Logger
}

// Routers is all the routers. A protocol.Router will do where there is only one.
type Routers interface {
	// AwaitSequence returns once each that takes traffic serves a Channel at that sequence or a later one.
	AwaitSequence(ctx context.Context, channel string, sequence int64) error
	// Counts returns those of each router that takes traffic.
	Counts(ctx context.Context, channel string) ([]protocol.Counts, error)
	// TakeTraffic returns what they have served since the last call.
	TakeTraffic(ctx context.Context) ([]protocol.Traffic, error)
	// Any returns the client for calls that any of them can take.
	Any() protocol.Router
}

type reconciler struct {
	Config
	preparer  *prepare.Preparer
	mirror    *mirror.Mirror
	collector *collector.Collector
	journal   *journal.Journal
	metrics   *metrics

	flips flipGate
	// checkStorage wakes guardStorage. restoring joins the repairs of one Channel.
	checkStorage kube.Signal
	restoring    singleflight.Group
	// awaited holds an *awaitedCommit for each `gitfn wait` that names a commit.
	awaited sync.Map
	// previewHosts holds the hosts of the previews that are followed, whose Channels the view may not show yet.
	previewHosts sync.Map

	mu        sync.Mutex
	followers map[types.NamespacedName]*follower // Nil until the Repositories are first listed.
	// leaving holds each Repository's last replaced follower, until that has stopped.
	leaving  map[types.NamespacedName]*follower
	wasReady bool
}

// Run syncs every Repository and serves the admin listener, until ctx ends.
func Run(ctx context.Context, config Config) error {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return err
	}
	r := &reconciler{
		Config: config, metrics: newMetrics(config.Metrics), checkStorage: kube.NewSignal(),
		leaving: map[types.NamespacedName]*follower{},
	}
	r.collector = &collector.Collector{
		Cluster: r.Cluster, State: r.View.State, Storage: r.Storage, MarksFile: filepath.Join(r.Dir, "unreferenced.json"), Log: r.Log,
	}
	r.preparer = &prepare.Preparer{Cluster: r.Cluster, Storage: r.Storage, Builder: r.Builder, Pool: r.Pool, Keep: r.collector.Keep}
	r.journal = journal.New(r.Storage, r.Log)
	sampler := &traffic.Sampler{Take: r.Router.TakeTraffic, Activity: r.Pool.Activity}
	r.mirror = mirror.New(r.preparer, r.View, r.Log)
	r.mirror.ResolvePin, r.mirror.AgeKeys = r.resolveLoosePin, r.AgeKeys

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.mirror.Run(ctx) })
	group.Go(func() error { return r.followRepositories(ctx) })
	group.Go(func() error { return r.reportToForges(ctx) })
	group.Go(func() error {
		r.guardStorage(ctx)
		return nil
	})
	group.Go(func() error {
		r.collector.Run(ctx)
		return nil
	})
	group.Go(func() error {
		r.journal.Run(ctx, func(channel string) bool { return r.View.State().Channel(channel) != nil })
		return nil
	})
	group.Go(func() error {
		sampler.Run(ctx)
		return nil
	})
	group.Go(func() error {
		handler := admin.Handler(admin.Config{
			Token: r.AdminToken, Syncs: r, Cluster: r.Cluster, View: r.View, Pool: r.Pool, Router: r.Router.Any(), Timer: r.Timer, Queue: r.Queue,
			SignIn: r.SignIn, PublicURL: r.PublicURL, Journal: r.journal, Traffic: sampler,
			Hooks: r.hooks(), Objects: r.objectAPI(), Metrics: r.Metrics, PrivateMetrics: r.PrivateMetrics,
		})
		return drain.Serve(ctx, &http.Server{Handler: handler, ReadHeaderTimeout: 30 * time.Second}, r.Admin)
	})
	if r.OnReady != nil {
		group.Go(func() error {
			r.announce(ctx)
			return nil
		})
	}
	return group.Wait()
}

func (r *reconciler) announce(ctx context.Context) {
	for !r.Ready() {
		if !kube.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
	r.OnReady()
}

// Ready reports whether each Repository has ended its first sync or serves its
// stored Release. It stays true: a new Repository must not make gitfn unready.
func (r *reconciler) Ready() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	ready := r.followers != nil
	for _, f := range r.followers {
		ready = ready && f.report.ready()
	}
	r.wasReady = r.wasReady || ready
	return r.wasReady
}

func (r *reconciler) follower(repository types.NamespacedName) *follower {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.followers[repository]
}

// nudge has a Repository fetched now, or again once the fetch in progress has ended.
func (r *reconciler) nudge(repository types.NamespacedName) {
	if f := r.follower(repository); f != nil {
		f.fetchNow.Raise()
	}
}

// remark sets a Repository's one warning on a topic, or with "" takes it back. An edit of the Repository does too.
func (r *reconciler) remark(repository types.NamespacedName, topic, warning string) {
	if f := r.follower(repository); f != nil {
		f.report.remark(topic, warning)
	}
}

// History returns what is known of a Repository's commits, or nil.
func (r *reconciler) History(repository types.NamespacedName) admin.History {
	if f := r.follower(repository); f != nil {
		if opened := f.source.Load(); opened != nil {
			return opened
		}
	}
	return nil
}

// Settle returns once every router serves a Repository's Channel as it is now, and the mirror shows it.
func (r *reconciler) Settle(ctx context.Context, repository types.NamespacedName) error {
	// A flip is in the view before it is in a status, so the view is new enough for any caller.
	for name, channel := range r.View.State().Channels {
		if channel.Repository == repository {
			if err := r.Router.AwaitSequence(ctx, name, channel.Sequence); err != nil {
				return err
			}
			if r.storageIsLost(ctx) {
				r.checkStorage.Raise()
				_ = r.restoreChannel(ctx, name, channel) // guardStorage reports a failure, and tries again.
			}
			return r.mirror.Await(ctx, name, channel.Sequence)
		}
	}
	return nil
}
