package router

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// deliveryHeaderBytes is kept free in a stored request for the headers that each attempt adds.
	deliveryHeaderBytes = 1 << 10
	// queueWait is how long a request waits while the queue refuses connections, as in a
	// restart.
	queueWait = 5 * time.Second

	fullURLHeader = "X-Fission-Full-Url"
)

// isAsync reports whether a request is stored for later delivery. A commit's check never is,
// even on an async route, because it must run that commit's code now.
func (req *request) isAsync() bool {
	if req.origin == fromFunction && !req.trigger.Spec.Async {
		return prefersAsync(req.Header)
	}
	return req.trigger.Spec.Async && req.origin != fromPart
}

// prefersAsync looks for respond-async among the preferences of RFC 7240.
func prefersAsync(header http.Header) bool {
	for _, value := range header["Prefer"] {
		for preference := range strings.SplitSeq(value, ",") {
			if name, _, _ := strings.Cut(preference, ";"); strings.EqualFold(strings.TrimSpace(name), "respond-async") {
				return true
			}
		}
	}
	return false
}

// accept stores a request that has passed its route's guards, and answers 202.
func (rt *router) accept(req *request, t *table, match route.Match[*binding]) {
	b := match.Value
	call := protocol.AsyncCall{
		Owner: t.state.WorkOwner(b.group, b.trigger),
		Work: protocol.Work{
			Kind:    protocol.RouteKind,
			Trigger: b.trigger.Name,
			Retries: int(ptr.Deref(b.trigger.Spec.Retries, v1.DefaultAsyncRetries)),
			Request: protocol.Request{
				Method: req.Method,
				Host:   cmp.Or(req.Host, "localhost"),
				Path:   match.Path + req.query,
				Header: req.storedHeader(match.Params),
			},
		},
	}
	if auth := b.trigger.Spec.Auth; auth != nil {
		call.Work.AuthHeader = auth.Header
	}
	req.function, req.instanceAt = call.Owner.Key(), req.start

	id, err := rt.store(req, call, b.targets[0].Limits.Timeout)
	if err != nil {
		req.fail(err)
		return
	}
	req.id, req.status = id, http.StatusAccepted
	req.w.Header().Set(protocol.RequestIDHeader, id)
	if prefersAsync(req.Header) {
		req.w.Header().Set("Preference-Applied", "respond-async")
	}
	wire.WriteJSON(req.w, req.status, struct {
		ID string `json:"invocationId"`
	}{id})
}

// store reads the call's body, and returns its ID once it is on disk.
func (rt *router) store(req *request, call protocol.AsyncCall, timeout time.Duration) (id string, err error) {
	stored := call.Work.Request
	delivered := request{
		Request: &http.Request{
			Method: stored.Method, Host: stored.Host, RequestURI: stored.Path, Header: stored.Header,
		},
	}
	if limit := rt.limits.HeaderBytes - deliveryHeaderBytes; delivered.headerBytes() > limit {
		return "", wire.Errorf(http.StatusRequestHeaderFieldsTooLarge,
			"the request's URL and headers, with those that gitfn adds, exceed the limit of %s for an asynchronous call",
			size(int64(limit)))
	}
	if call.IdempotencyKey, err = req.idempotencyKey(); err != nil {
		return "", err
	}
	body, release, err := rt.readWhole(req, timeout)
	if err != nil {
		return "", err
	}
	defer release()
	call.Work.Request.Body = body

	err = askQueue(req.Context(), func() (err error) {
		id, err = rt.queue.Accept(req.Context(), call)
		return err
	})
	switch status := wire.StatusOf(err); {
	case err == nil, status == http.StatusUnprocessableEntity, status == http.StatusRequestEntityTooLarge:
		return id, err
	case req.Context().Err() != nil:
		return "", errLeft
	}
	req.w.Header().Set("Retry-After", "5")
	switch {
	case req.origin != fromOutside:
		return "", wire.Errorf(http.StatusServiceUnavailable, "the call cannot be stored: %v", err)
	case wire.StatusOf(err) == http.StatusInsufficientStorage:
		return "", wire.Errorf(http.StatusServiceUnavailable,
			"there is no room for more calls of this function; try again later")
	}
	// The cause can name paths and addresses, so it goes to the log and not to a public caller.
	rt.log.Warn("an asynchronous call could not be stored", "function", req.function, "request", req.id, "error", err)
	return "", wire.Errorf(http.StatusServiceUnavailable, "the call cannot be stored just now; try again")
}

// askQueue calls ask, and retries for queueWait while it cannot connect. It never retries a call
// that was sent, since the queue may have stored that.
func askQueue(ctx context.Context, ask func() error) (err error) {
	deadline := time.Now().Add(queueWait)
	_ = loop.Retry(ctx, time.Second, func() error { // err holds the last outcome.
		err = ask()
		failure, ok := errors.AsType[*net.OpError](err)
		if ok && failure.Op == "dial" && time.Now().Before(deadline) {
			return err
		}
		return nil
	})
	return err
}

// idempotencyKey returns a digest of the request's Idempotency-Key, caller, method and URL, or
// "" if the request has no such key.
func (req *request) idempotencyKey() (string, error) {
	keys := req.Header["Idempotency-Key"]
	if len(keys) > 1 {
		return "", wire.Errorf(http.StatusBadRequest, "the request has %d Idempotency-Key headers; send one", len(keys))
	} else if len(keys) == 0 || keys[0] == "" {
		return "", nil
	}
	// A function's call has a host that differs from instance to instance, so it gets a fixed
	// word instead. No public request can have that word, so the two never share a key.
	host := "private"
	if req.origin == fromOutside {
		host = "//" + route.HostName(req.Host)
	}
	identity := []string{keys[0], req.identity.Subject, req.Method, host, req.path + req.query}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", identity))
	return fmt.Sprintf("%x", sum), nil
}
