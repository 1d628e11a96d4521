// Package queue calls functions with the messages of brokers and with asynchronous calls,
// and keeps the list of failed work. It is the one part that talks to gitfn's own broker.
//
// The brokers hold all that must last. A message or a call is acknowledged only once all is done
// with it, so it is delivered at least once, whatever restarts, and with any number of replicas.
package queue

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Config is what New needs.
type Config struct {
	View    live.Follower
	Cluster *kube.Cluster
	Router  protocol.Router
	// Pool, if set, gives the triggers' Secrets, so that this part needs no right to read any.
	Pool protocol.Pool
	// Dialer says where a namespace's brokers may be. If it is nil, that is anywhere.
	Dialer func(namespace string) grants.Dialer
	// Dir holds the files of an embedded broker. Without it, gitfn's own broker is NATS, if that
	// names servers.
	Dir  string
	NATS NATS
	// Endpoint serves protocol.Queue.
	Endpoint wire.Endpoint
	Metrics  prometheus.Registerer
	Log      *slog.Logger
}

// Part is the queue, as two halves that stop at different times.
type Part struct{ *queue }

// queue is what all workers share.
type queue struct {
	view     live.Follower
	endpoint wire.Endpoint
	secrets  secretSource
	dialer   func(namespace string) grants.Dialer
	own      *ownBroker
	loop     *trigger.Loop
	frame    trigger.Frame[*v1.MessageQueueTrigger, *worker]
	callers  callers
	log      *slog.Logger

	messages, retries, asyncCalls *prometheus.CounterVec
	held, backlog                 *prometheus.GaugeVec
}

// New returns a Part of which nothing runs yet.
func New(cfg Config) Part {
	metrics, labels := promauto.With(cfg.Metrics), []string{"namespace", "trigger"}
	q := &queue{
		view: cfg.View, endpoint: cfg.Endpoint, secrets: secretsFrom(cfg), dialer: cfg.Dialer,
		log: cmp.Or(cfg.Log, slog.Default()),
		asyncCalls: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gitfn_async_calls_total",
			Help: "Asynchronous calls, by result: Accepted or Refused, and then Succeeded or Failed. " +
				"Failed work that is retried ends here too.",
		}, []string{"namespace", "function", "result"}),
		messages: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gitfn_queue_messages_total",
			Help: "Messages that are done with, by result: Succeeded, " +
				"or Failed for one in the error topic or the list of failed work.",
		}, append(labels, "result")),
		retries: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gitfn_queue_retries_total", Help: "Failed attempts that another was to follow.",
		}, labels),
		held: metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gitfn_queue_messages_held",
			Help: "Messages that are with the function, or wait for another try.",
		}, labels),
		backlog: metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gitfn_queue_backlog",
			Help: "Messages in the broker that the trigger is not done with. Every replica gives the same number.",
		}, labels),
	}
	q.own = &ownBroker{
		dir: cfg.Dir, external: cfg.NATS, maxBytes: retentionBytes, maxAge: retentionTime,
		log: q.log,
	}
	q.loop = &trigger.Loop{Router: cfg.Router, Fail: func(ctx context.Context, failure protocol.Failure) error {
		return q.fail(ctx, failure, true)
	}}
	q.frame.Cluster, q.frame.NewWorker = cfg.Cluster, q.newWorker
	q.frame.Triggers = func(group *live.Group) []*v1.MessageQueueTrigger { return group.QueueTriggers }
	q.callers = callers{queue: q, woken: map[protocol.Owner]bool{}, raised: loop.NewSignal()}
	if cfg.Metrics != nil {
		cfg.Metrics.MustRegister(failedMetrics{q})
	}
	return Part{q}
}

// Deliver calls functions until ctx ends, and then gives calls in flight 30 seconds. Serve must
// outlast it.
func (p Part) Deliver(ctx context.Context) error {
	var tasks sync.WaitGroup
	tasks.Go(func() { p.frame.Run(ctx, p.view, nil) })
	tasks.Go(func() { p.callers.run(ctx) })
	tasks.Go(func() { p.sweep(ctx) })
	tasks.Wait()
	return nil
}

// Serve stores calls, messages and failed work until ctx ends. It should outlast the
// router, the timer and the watcher, which bring it those while they drain.
func (p Part) Serve(ctx context.Context) error {
	defer p.own.close()
	defer loop.Background(ctx, func(ctx context.Context) { p.view.Follow(ctx, p.own.state.Store) })()
	return p.endpoint.ServeGracefully(ctx, p.handler(), time.Second)
}
