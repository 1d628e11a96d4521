package router

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/router/internal/balancer"
	"gitfn.dev/gitfn/specs/route"
)

// failureCooldown is how long a slot stays taken after its instance has failed a request. A full
// listen queue needs time to empty. Also, a dying process accepts connections for a moment more,
// which would turn the next request into a 502 as well.
const failureCooldown = 50 * time.Millisecond

// invoke passes a request to its function, and the answer back.
func (rt *router) invoke(req *request, to live.Target, path string, params []route.Param) {
	req.function, req.instanceAt = to.Key(), req.start
	req.trace = rt.beginTrace(req)
	call := proxy.NewCall(req.w, req.Request, path+req.query, to.Limits.Timeout)
	defer call.Close()
	call.Spool = rt.spool
	req.setHeaders(call, to, params)
	open := rt.open.beginCall(req.start)
	defer open.end()

	slot, err := rt.send(req, call, to)
	if err != nil {
		req.delivered = call.Sent()
		failure := err
		err = rt.explain(req, to, failure)
		rt.notes.failed(req, err, failure)
		// A 503 was spent waiting for a new instance, which does not count as latency.
		if wire.StatusOf(err) == http.StatusServiceUnavailable {
			req.instanceAt = time.Now()
		}
		req.count(wire.StatusOf(err))
		req.fail(err)
		return
	}
	req.count(req.status)
	if req.origin == fromPart && slot.Concurrency() > 0 {
		req.w.Header().Set(protocol.ConcurrencyHeader, strconv.Itoa(slot.Concurrency()))
	}
	open.answered(rt.timeouts.stream)
	defer slot.Release()
	err = call.Relay(slot.Release)
	rt.notes.answered(req, err)
	if req.relayed = call.Relayed(); err != nil {
		rt.cutShort(req, err)
	}
}

// cutShort ends a request whose body could not be sent in full. It does not return.
func (rt *router) cutShort(req *request, err error) {
	level := slog.LevelDebug
	if errors.Is(err, proxy.ErrSlowReader) || errors.Is(err, proxy.ErrSlowBody) {
		level = slog.LevelWarn
	}
	rt.log.Log(req.Context(), level, "a response was cut short",
		"function", req.function, "request", req.id, "error", err)
	// The status has gone out, so only a broken connection can tell the caller.
	panic(http.ErrAbortHandler)
}

// send tries instances until one has got the request, and returns its slot
// once the response's headers are in.
func (rt *router) send(req *request, call *proxy.Call, to live.Target) (*balancer.Slot, error) {
	if err := call.Seal(rt.limits.BodyBytes); err != nil {
		return nil, err
	}
	want := balancer.Request{
		Version: to.Version, Limits: to.Limits, Deadline: req.start.Add(rt.maxWait(to)), CanGoAhead: call.CanGoAhead(),
	}
	// A request goes ahead only once, so that it cannot be taken back again and again.
	for ; ; want.Again, want.CanGoAhead = true, false {
		slot, err := rt.balancer.Acquire(req.Context(), want)
		if req.trace != nil {
			req.trace.attempt(req, call, slot)
		}
		if err != nil {
			return nil, err
		}
		if listed := slot.Listed(); listed.After(req.instanceAt) {
			req.instanceAt = listed
		}
		call.Limit = to.Limits.Requests(slot.Concurrency())
		req.instance, call.Ahead = slot.Instance(), slot.IsAhead()
		call.NoWait = time.Since(req.start) < rt.timeouts.freePod
		req.status, err = call.Send(slot.Upstream())
		switch {
		case err == nil:
			slot.Answered()
			return slot, nil
		case errors.Is(err, proxy.ErrTimeout):
			slot.Overdue()
		case errors.Is(err, proxy.ErrRefused):
			slot.Dead()
		case errors.Is(err, proxy.ErrFull):
			slot.Full()
		case !errors.Is(err, proxy.ErrLeft):
			time.Sleep(failureCooldown)
		}
		slot.Release()
		if call.Sent() || errors.Is(err, proxy.ErrLeft) {
			return nil, err
		}
		if time.Now().After(want.Deadline) {
			return nil, &balancer.StartError{Cause: err.Error()}
		}
	}
}

func (rt *router) maxWait(to live.Target) time.Duration {
	return max(to.Limits.Timeout, rt.timeouts.instance)
}

// explain turns a failure into the answer for the caller.
func (rt *router) explain(req *request, to live.Target, err error) error {
	// The cause can hold a stack trace or a secret, so a public caller does not get it.
	detail := ": " + err.Error()
	if req.origin == fromOutside {
		detail = "; its log has the cause"
	}
	_, notStarted := errors.AsType[*balancer.StartError](err)
	switch {
	case errors.Is(err, proxy.ErrLeft), errors.Is(err, context.Canceled):
		return errLeft
	case errors.Is(err, proxy.ErrTooLarge):
		return wire.Errorf(http.StatusRequestEntityTooLarge,
			"the request's body exceeds the limit of %s", size(rt.limits.BodyBytes))
	case errors.Is(err, proxy.ErrSlowBody):
		return wire.Errorf(http.StatusRequestTimeout,
			"the request's body did not arrive within the function's timeout of %s", to.Limits.Timeout)
	case errors.Is(err, proxy.ErrBadBody):
		return wire.Errorf(http.StatusBadRequest, "%v", err)
	case errors.Is(err, balancer.ErrQueueFull):
		return wire.Errorf(http.StatusTooManyRequests,
			"the limit of %d requests waiting for this function is reached; try again later", rt.limits.Waiting)
	case errors.Is(err, balancer.ErrBusy):
		return wire.Errorf(http.StatusTooManyRequests,
			"no instance of the function became free within %s; try again later", rt.maxWait(to))
	case errors.Is(err, balancer.ErrNoInstance):
		return wire.Errorf(http.StatusServiceUnavailable,
			"no instance of the function started within %s", rt.maxWait(to))
	case notStarted:
		return wire.Errorf(http.StatusServiceUnavailable, "the function could not start%s", detail)
	case errors.Is(err, proxy.ErrTimeout):
		rt.log.Warn("a request ran past its function's timeout",
			"function", req.function, "request", req.id, "timeout", to.Limits.Timeout)
		return wire.Errorf(http.StatusGatewayTimeout,
			"the function did not answer within its timeout of %s", to.Limits.Timeout)
	}
	rt.log.Warn("a function gave no valid answer", "function", req.function, "request", req.id, "error", err)
	if req.origin == fromPart {
		req.w.Header().Set(protocol.DiedHeader, "true")
	}
	return wire.Errorf(http.StatusBadGateway, "the function died or gave no valid answer%s", detail)
}
