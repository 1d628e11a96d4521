// Package watcher calls functions when objects in the API server change.
//
// Each trigger has a watch of its own, a bounded queue, and a position in a
// Lease. The position moves only once the function has taken an event, or that is listed
// as failed, so none is lost. Only one watcher may run at a time, or all would call.
package watcher

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// maxPause is the longest wait before the API server is asked again.
	maxPause = 5 * time.Second
	// requestTime bounds each request to the API server that is not a watch.
	requestTime = 30 * time.Second
)

// Config is what Run needs.
type Config struct {
	View    live.Follower
	Cluster *kube.Cluster
	REST    *rest.Config
	// Kinds lists what triggers may watch, each as PLURAL or PLURAL.GROUP. Nil allows all but
	// Secrets.
	Kinds  []string
	Router protocol.Router
	// Queue keeps the events that fail.
	Queue   protocol.Queue
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

type watcher struct {
	cluster   *kube.Cluster
	loop      *trigger.Loop
	objects   dynamic.Interface
	discovery rest.Interface
	kinds     []string
	log       *slog.Logger

	events, retries, lists *prometheus.CounterVec
	queued                 *prometheus.GaugeVec
}

// Run delivers events until ctx ends. Then it gives calls in flight 30 seconds,
// saves the positions, and returns nil. The API server should run until then.
func Run(ctx context.Context, cfg Config) error {
	config := rest.CopyConfig(cfg.REST)
	config.QPS = -1 // Each trigger makes one request at a time, and backs off.
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("watcher's client: %w", err)
	}
	discover, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return fmt.Errorf("watcher's client: %w", err)
	}
	w := &watcher{
		cluster: cfg.Cluster, objects: objects, discovery: discover.RESTClient(), kinds: cfg.Kinds,
		log: cmp.Or(cfg.Log, slog.Default()),
	}
	w.loop = &trigger.Loop{Router: cfg.Router, Fail: cfg.Queue.Fail}
	w.register(cfg.Metrics)
	frame := trigger.Frame[*v1.KubernetesWatchTrigger, *worker]{
		Cluster:  cfg.Cluster,
		Triggers: func(group *live.Group) []*v1.KubernetesWatchTrigger { return group.WatchTriggers },
		NewWorker: func(handle *trigger.Handle[*v1.KubernetesWatchTrigger]) *worker {
			return &worker{watcher: w, handle: handle}
		},
	}
	_ = loop.Retry(ctx, maxPause, func() error {
		stored, err := listPositions(ctx, cfg.Cluster)
		if err == nil {
			frame.Run(ctx, cfg.View, stored)
		} else if ctx.Err() == nil {
			w.log.Warn("watches wait for the API server", "error", err)
		}
		return err
	})
	return nil
}

func (w *watcher) register(registry prometheus.Registerer) {
	metrics, labels := promauto.With(registry), []string{"namespace", "trigger"}
	w.events = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "gitfn_watch_events_total",
		Help: "Events of KubernetesWatchTriggers, by result: Succeeded, or Failed after the last retry.",
	}, []string{"namespace", "trigger", "result"})
	w.retries = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "gitfn_watch_retries_total", Help: "Calls that the function failed, and that are made again.",
	}, labels)
	w.lists = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "gitfn_watch_lists_total",
		Help: "Times that all objects were listed, because there was no watch to resume.",
	}, labels)
	w.queued = metrics.NewGaugeVec(prometheus.GaugeOpts{
		Name: "gitfn_watch_queued", Help: "Events that wait for the function, or are with it.",
	}, labels)
}
