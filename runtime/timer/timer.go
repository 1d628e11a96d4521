// Package timer calls functions on the schedules of TimeTriggers.
//
// Each trigger has a Lease, which holds its record. A tick is claimed there, by
// a conditional update, before its call is made. So it fires at most once,
// whatever restarts, and with any number of replicas. A run stays in the
// record until it has succeeded or is listed as failed, so another worker can go
// on with it. A trigger's status is only a copy of the record.
package timer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Config is what Run needs.
type Config struct {
	View    live.Follower
	Cluster *kube.Cluster
	Router  protocol.Router
	// Queue keeps the runs that fail.
	Queue protocol.Queue
	// Endpoint serves protocol.Timer.
	Endpoint wire.Endpoint
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

type timer struct {
	cluster *kube.Cluster
	loop    *trigger.Loop
	log     *slog.Logger
	results *prometheus.CounterVec
	frame   trigger.Frame[*v1.TimeTrigger, *worker]
}

// Run fires ticks until ctx ends. Then it gives calls in flight 30 seconds,
// records how they ended, and returns nil. The router, poolmgr and the API
// server should run until then.
func Run(ctx context.Context, cfg Config) error {
	t := &timer{cluster: cfg.Cluster, log: cmp.Or(cfg.Log, slog.Default())}
	t.results = promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "gitfn_timer_runs_total",
		Help: "Runs of TimeTriggers, by result: Succeeded, Failed, Interrupted, or Missed for a tick that never ran.",
	}, []string{"namespace", "trigger", "result"})
	t.loop, t.frame.NewWorker = &trigger.Loop{Router: cfg.Router, Fail: cfg.Queue.Fail}, t.newWorker
	t.frame.Triggers = func(group *live.Group) []*v1.TimeTrigger { return group.TimeTriggers }

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	mux := http.NewServeMux()
	mux.Handle("POST /run/{namespace}/{name}", wire.Handle(t.serveRun))
	server := &http.Server{Handler: cfg.Endpoint.Authenticate(mux), ReadHeaderTimeout: 30 * time.Second}
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- server.Serve(cfg.Endpoint.Listener)
	}()
	if leased, ok := t.prepare(ctx); ok {
		t.frame.Run(ctx, cfg.View, leased)
	}

	// The endpoint has outlasted the runs, so that callers learn how theirs ended.
	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = server.Shutdown(flushing), server.Close()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("timer's listener: %w", err)
	}
	return nil
}

// prepare starts to watch the triggers' objects, and returns the triggers that
// have a Lease. It tries until ctx ends.
func (t *timer) prepare(ctx context.Context) (leased []types.NamespacedName, ok bool) {
	err := loop.Retry(ctx, maxPause, func() (err error) {
		if leased, err = listLeases(ctx, t.cluster); err == nil {
			err = t.cluster.OnChange(ctx, &v1.TimeTrigger{}, t.objectChanged)
		}
		if err != nil && ctx.Err() == nil {
			t.log.Warn("timers wait for the API server", "error", err)
		}
		return err
	})
	return leased, err == nil
}

// objectChanged has a new object's status filled in. The mirror makes it only
// after its trigger is live, and again if someone deletes it.
func (t *timer) objectChanged(before, after client.Object) {
	if after == nil || before != nil && before.GetUID() == after.GetUID() {
		return
	}
	if w, ok := t.frame.Worker(client.ObjectKeyFromObject(after)); ok {
		w.recreated.Raise()
	}
}

func (t *timer) serveRun(r *http.Request, _ wire.None) (v1.TimerRun, error) {
	key := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	// The caller may have seen a commit go live a moment before this process does.
	for range 20 {
		if w, ok := t.frame.Worker(key); ok {
			if _, live := w.handle.Trigger(); live {
				return w.runNow(r.Context())
			}
		}
		loop.Sleep(r.Context(), 50*time.Millisecond)
	}
	return v1.TimerRun{}, errNotLive(key)
}

func errNotLive(key types.NamespacedName) error {
	return wire.Errorf(http.StatusNotFound,
		"no TimeTrigger %s is live; check its name and namespace, and see `gitfn status`",
		key)
}
