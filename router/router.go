// Package router takes HTTP requests to functions.
//
// It turns each live State into an immutable table, and swaps that in whole. A
// request looks at one table, once, and so sees one commit. The public listener
// serves Public routes. The internal one serves gitfn's other parts, and the
// calls that functions make to each other.
package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"gitfn.dev/gitfn/internal/drain"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/router/internal/balancer"
	"gitfn.dev/gitfn/router/internal/guard"
)

// Config is what a router needs.
type Config struct {
	View     live.Follower
	Pool     protocol.Pool
	Public   net.Listener
	Internal wire.Endpoint
	// Queue stores asynchronous calls, and the messages that functions publish.
	Queue protocol.Queue
	// Fallback, if set, gets the public requests that match no route.
	Fallback *url.URL
	// Proxies says whose X-Forwarded-* headers are believed on the public listener.
	Proxies Proxies
	// Front, if set, wraps the public listener's handler.
	Front func(http.Handler) http.Handler
	// Ready, if set, is called once the router has a table and poolmgr's list of
	// instances, or has waited 5 seconds for the list.
	Ready func()
	// CaughtUp, if set, is called once the callers that waited for the start have
	// instances, or have waited a second more.
	CaughtUp func()
	// Sole says that no other router takes over from this one, and that the instances stop
	// with it. After ctx has ended, it goes on accepting until the work that was open has ended.
	Sole bool
	// Notice is how long any other router goes on accepting, so that whatever
	// sends it traffic can learn that it is leaving.
	Notice time.Duration
	// Drain is how long open requests get once the router has stopped accepting. Default 5 s.
	Drain time.Duration
	// SpoolDir is on the disk where answers wait for slow callers. Default: the temporary folder.
	SpoolDir string
	// Limits that are zero have their defaults.
	Limits  Limits
	Metrics prometheus.Registerer
	Log     *slog.Logger
	// Tracer, if set, gets the spans of each request. Without it, a caller's traceparent passes as it is.
	Tracer trace.Tracer
	// AccessLog, if set, gets a line for each request. Lines that it is too slow for are dropped.
	AccessLog io.Writer
}

// Limits bound what callers can ask of a router.
type Limits struct {
	// BodyBytes bounds a request's body.
	BodyBytes int64
	// HeaderBytes bounds a request's first line and headers together.
	HeaderBytes int
	// Waiting bounds the requests that wait for an instance of one function.
	Waiting int
}

// DefaultLimits returns the limits that apply unless an operator sets others.
func DefaultLimits() Limits {
	return Limits{BodyBytes: 100 << 20, HeaderBytes: 64 << 10, Waiting: 1000}
}

// patience is how long a router waits for things.
type patience struct {
	// stream is for the streams that are open when a sole router is told to stop.
	stream time.Duration
	// drain is for open requests, once the router has stopped accepting.
	drain time.Duration
	// table is for a table that a request needs, and the router has yet to get.
	table time.Duration
	// instance is for room on an instance, unless the function's timeout is longer.
	instance time.Duration
	// choosy is for a pod that other routers have not filled. Then a request
	// queues in one, or a busier router could starve it.
	choosy time.Duration
	// pool is for poolmgr's first word, before the router is ready without it.
	pool time.Duration
}

var defaultPatience = patience{
	stream: 30 * time.Second, drain: 5 * time.Second, table: 5 * time.Second,
	instance: time.Minute, choosy: time.Second, pool: 5 * time.Second,
}

type router struct {
	limits   Limits
	patience patience
	log      *slog.Logger
	metrics  *metrics
	balancer *balancer.Balancer
	spool    *proxy.Spool
	proxies  Proxies
	queue    protocol.Queue
	unstored unstored
	table    atomic.Pointer[table]
	// These three can be nil.
	fallback  *fallback
	tracer    trace.Tracer
	accessLog *accessLog
	open      openRequests
	// background waits for the work in waitUntil. It is nil if the instances outlive the router.
	background func(context.Context) error
	// stopping is closed when the drain begins.
	stopping chan struct{}
}

// Run serves both listeners until ctx ends, then stops as Config says, and returns nil.
// Requests may need instances to the last, so poolmgr should run until then.
func Run(ctx context.Context, cfg Config) error { return run(ctx, cfg, defaultPatience) }

func run(ctx context.Context, cfg Config, patience patience) error {
	defaults := DefaultLimits()
	patience.drain = cmp.Or(cfg.Drain, patience.drain)
	rt := &router{
		limits: Limits{
			BodyBytes:   cmp.Or(cfg.Limits.BodyBytes, defaults.BodyBytes),
			HeaderBytes: cmp.Or(cfg.Limits.HeaderBytes, defaults.HeaderBytes),
			Waiting:     cmp.Or(cfg.Limits.Waiting, defaults.Waiting),
		},
		patience: patience, queue: cfg.Queue, tracer: cfg.Tracer, log: cmp.Or(cfg.Log, slog.Default()), stopping: make(chan struct{}),
	}
	rt.balancer = balancer.New(rt.limits.Waiting, rt.log)
	rt.spool = proxy.NewSpool(cmp.Or(cfg.SpoolDir, os.TempDir()))
	empty := &table{replaced: make(chan struct{})}
	rt.table.Store(empty)
	if cfg.Fallback != nil {
		rt.fallback = newFallback(cfg.Fallback, rt.log)
		defer rt.fallback.transport.CloseIdleConnections()
	}
	rt.metrics = newMetrics(cfg.Metrics, &rt.table, rt.balancer.Waiting)
	if cfg.AccessLog != nil {
		rt.accessLog = newAccessLog(cfg.AccessLog, rt.metrics.unlogged, rt.log)
		defer rt.accessLog.close()
	}

	// This context outlasts ctx by the drain.
	running, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	empty.guards, rt.proxies = guard.NewSet(running, cfg.Pool, rt.log), cfg.Proxies
	var routes http.Handler = http.HandlerFunc(rt.servePublic)
	if cfg.Front != nil {
		routes = cfg.Front(routes)
	}
	public := drain.New(rt.newServer(running, routes), cfg.Public)
	internal := rt.newServer(running, cfg.Internal.AuthenticateScoped(http.HandlerFunc(rt.serveInternal), asCaller))
	var tasks sync.WaitGroup
	ended := make(chan error, 2)
	tasks.Go(func() { cfg.View.Follow(running, rt.publish) })
	tasks.Go(func() { rt.balancer.Run(running, cfg.Pool) })
	tasks.Go(func() { ended <- fmt.Errorf("public listener: %w", public.Serve()) })
	tasks.Go(func() { ended <- fmt.Errorf("internal listener: %w", internal.Serve(cfg.Internal.Listener)) })
	if cfg.Ready != nil {
		tasks.Go(func() { rt.announce(running, empty.replaced, cfg.Ready) })
	}
	if cfg.CaughtUp != nil {
		tasks.Go(func() {
			rt.announce(running, empty.replaced, func() {
				time.Sleep(20 * time.Millisecond) // Their requests have yet to be read.
				drain.Until(time.Second, func() bool { return rt.balancer.Waiting() == 0 })
				cfg.CaughtUp()
			})
		})
	}

	var err error
	cutStreams := false
	select {
	case <-ctx.Done():
		rt.open.signalled.Store(new(time.Now()))
		if cfg.Sole {
			rt.background = cfg.Pool.AwaitBackground
			cutStreams = rt.finishOpenWork(running, public)
		}
		time.Sleep(cfg.Notice)
	case err = <-ended:
	}
	rt.drain(running, public, internal, cutStreams)
	cut()
	_, _ = public.Close(), internal.Close()
	tasks.Wait()
	drain.Until(time.Second, func() bool { return rt.open.total() == 0 })
	if ctx.Err() != nil && errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// announce calls ready once a warm function can be served.
func (rt *router) announce(ctx context.Context, firstTable <-chan struct{}, ready func()) {
	select {
	case <-rt.balancer.Informed():
	case <-time.After(rt.patience.pool):
		rt.log.Warn("poolmgr has not answered yet; requests will wait for it")
	case <-ctx.Done():
	}
	select {
	case <-firstTable:
		ready()
	case <-ctx.Done():
	}
}

func (rt *router) newServer(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:     rt.open.count(handler),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: proxy.WithConn,
		// The handlers hold the exact limit, since net/http's refusal does not name it.
		MaxHeaderBytes:    rt.limits.HeaderBytes + 1<<20,
		ReadHeaderTimeout: 30 * time.Second,
		// Longer than load balancers keep idle connections, so that they close first.
		IdleTimeout:                  11 * time.Minute,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(serverLog{rt.log}, "", 0),
	}
}

// serverLog takes net/http's complaints. On the Internet, strangers' handshakes fail all day.
type serverLog struct{ *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: TLS handshake error") {
		l.Debug(text)
	} else {
		l.Warn(text)
	}
	return len(line), nil
}

// publish makes a State the one that new requests see.
func (rt *router) publish(state *live.State) {
	previous := rt.table.Load()
	rt.table.Store(newTable(state, previous, rt.log))
	rt.metrics.rebuilds.Inc()
	close(previous.replaced)
	rt.metrics.prune()
}
