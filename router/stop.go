package router

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/drain"
)

// openRequests counts what a stop has to wait for. http.Server cannot do that,
// as it loses sight of WebSockets.
type openRequests struct {
	// signalled is when the router was told to stop, or nil.
	signalled atomic.Pointer[time.Time]
	// early counts the requests that came before that, and late the others.
	early, late atomic.Int64
	// calls counts the early requests whose functions have not answered yet. A stop waits for
	// these with no deadline of its own.
	calls atomic.Int64
}

func (o *openRequests) total() int64 { return o.early.Load() + o.late.Load() }

// count wraps the handler of a listener.
func (o *openRequests) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counter := &o.early
		if o.signalled.Load() != nil {
			counter = &o.late
			drain.AskToClose(w, r)
		}
		counter.Add(1)
		defer counter.Add(-1)
		next.ServeHTTP(w, r)
	})
}

// openCall holds up a stop for one call to a function. Its zero value holds up nothing.
type openCall struct {
	open *openRequests
	// streaming is set if the answer began during the stop.
	streaming *time.Timer
}

// beginCall holds up a stop until the call is answered, which its function's timeout bounds.
func (o *openRequests) beginCall(arrived time.Time) openCall {
	if signalled := o.signalled.Load(); signalled != nil && arrived.After(*signalled) {
		return openCall{}
	}
	o.calls.Add(1)
	return openCall{open: o}
}

// answered notes that the response has begun, so that the call now counts as a stream. If that
// happens during a stop, it holds up the stop for streamTime more at most.
func (c *openCall) answered(streamTime time.Duration) {
	if open := c.open; open != nil && open.signalled.Load() != nil {
		c.streaming = time.AfterFunc(streamTime, func() { open.calls.Add(-1) })
	} else {
		c.end()
	}
}

func (c *openCall) end() {
	if c.open != nil && (c.streaming == nil || c.streaming.Stop()) {
		c.open.calls.Add(-1)
	}
	c.open = nil
}

// finishOpenWork returns once the work that was open at the signal has ended or has used up
// its time. New callers are served meanwhile. It reports whether streams have to be cut.
func (rt *router) finishOpenWork(ctx context.Context, public *drain.Server) (cutStreams bool) {
	streamsEnd := time.Now().Add(rt.timeouts.stream)
	for rt.open.calls.Load() > 0 || rt.open.early.Load() > 0 && time.Now().Before(streamsEnd) {
		time.Sleep(5 * time.Millisecond)
	}
	rt.awaitBackground(ctx)
	// Give busy keep-alive connections time for one more request, whose answer closes them.
	drain.Until(drain.RequestTime, func() bool { return !public.Connected(time.Time{}) })
	return rt.open.early.Load() > 0
}

// drain stops accepting, and lets open requests finish. The internal listener stays
// open meanwhile, because their functions may call others.
func (rt *router) drain(ctx context.Context, public *drain.Server, internal *http.Server, cutStreams bool) {
	deadline := time.Now().Add(rt.timeouts.drain)
	public.StopAccepting()
	close(rt.stopping)
	flushing, cancel := context.WithCancel(ctx)
	defer cancel()
	var servers sync.WaitGroup
	servers.Go(func() { _ = public.Shutdown(flushing) })
	drain.Until(time.Until(deadline), func() bool {
		return rt.open.late.Load() == 0 && (cutStreams || rt.open.early.Load() == 0)
	})
	if open := rt.open.total(); open > 0 {
		rt.log.Warn("cutting off requests that did not finish in time", "requests", open)
	}
	lastWork, endLastWork := context.WithDeadline(ctx, deadline)
	defer endLastWork()
	rt.awaitBackground(lastWork)

	servers.Go(func() { _ = internal.Shutdown(flushing) })
	// Shutdown alone would also wait for connections on which a caller has sent nothing.
	defer time.AfterFunc(drain.FlushTime, cancel).Stop()
	servers.Wait()
}

// awaitBackground waits for what functions have handed to waitUntil so far.
func (rt *router) awaitBackground(ctx context.Context) {
	if rt.background == nil {
		return
	}
	if err := rt.background(ctx); err != nil {
		rt.log.Warn("not waiting any longer for work in waitUntil", "error", err)
	}
}
