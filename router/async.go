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

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// deliveryHeaderBytes is kept free in a stored request for the headers that each attempt adds.
	deliveryHeaderBytes = 1 << 10
	// queueWait is how long a request waits for a queue that takes no connection, as while that restarts.
	queueWait = 5 * time.Second

	fullURLHeader = "X-Fission-Full-Url"
)

// isAsync reports whether a request is to be stored. A check is not: it has to try its own commit's code, now.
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
	call := protocol.AsyncCall{Owner: t.state.WorkOwner(b.group, b.trigger), Work: protocol.Work{
		Kind: protocol.RouteKind, Trigger: b.trigger.Name, Retries: int(ptr.Deref(b.trigger.Spec.Retries, v1.DefaultAsyncRetries)),
		Request: protocol.Request{
			Method: req.Method, Host: cmp.Or(req.Host, "localhost"), Path: match.Path + req.query,
			Header: req.storedHeader(match.Params),
		},
	}}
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
	delivered := request{Request: &http.Request{
		Method: stored.Method, Host: stored.Host, RequestURI: stored.Path, Header: stored.Header,
	}}
	if limit := rt.limits.HeaderBytes - deliveryHeaderBytes; delivered.headerBytes() > limit {
		return "", wire.Errorf(http.StatusRequestHeaderFieldsTooLarge,
			"the request's URL and headers, with those that gitfn adds, exceed the limit of %s for an asynchronous call", size(int64(limit)))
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
		return "", wire.Errorf(http.StatusServiceUnavailable, "there is no room for more calls of this function; try again later")
	}
	// The cause can name paths and addresses, so the public gets none.
	rt.log.Warn("an asynchronous call could not be stored", "function", req.function, "request", req.id, "error", err)
	return "", wire.Errorf(http.StatusServiceUnavailable, "the call cannot be stored just now; try again")
}

// askQueue repeats a call while it finds no queue. One that has been sent is not repeated, as it may have been stored.
func askQueue(ctx context.Context, ask func() error) error {
	var backoff kube.Backoff
	for deadline := time.Now().Add(queueWait); ; {
		err := ask()
		failure, ok := errors.AsType[*net.OpError](err)
		if !ok || failure.Op != "dial" || time.Now().After(deadline) || !kube.Sleep(ctx, backoff.Next(time.Second)) {
			return err
		}
	}
}

// idempotencyKey returns a digest of all that makes two requests the same, or "" if the request has no key.
func (req *request) idempotencyKey() (string, error) {
	keys := req.Header["Idempotency-Key"]
	if len(keys) > 1 {
		return "", wire.Errorf(http.StatusBadRequest, "the request has %d Idempotency-Key headers; send one", len(keys))
	} else if len(keys) == 0 || keys[0] == "" {
		return "", nil
	}
	// A private call's host differs from instance to instance. Without one, it also shares no key with a stranger.
	host := "private"
	if req.origin == fromOutside {
		host = "//" + route.HostName(req.Host)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{keys[0], req.identity.Subject, req.Method, host, req.path + req.query}))
	return fmt.Sprintf("%x", sum), nil
}

// storedHeader returns the headers that the function would get now, but for those that name its version.
func (req *request) storedHeader(params []route.Param) http.Header {
	header := proxy.RequestHeader(req.Request)
	stamps := storedStamps(header)
	req.stampForwarded(stamps)
	stamps.Set(fullURLHeader, req.path+req.query)
	for _, param := range params {
		stamps.Set("X-Fission-Params-"+param.Name, param.Value)
	}
	if req.identity.Subject != "" {
		stamps.Set(protocol.SubjectHeader, req.identity.Subject)
	}
	if req.identity.Claims != "" {
		stamps.Set(protocol.ClaimsHeader, req.identity.Claims)
	}
	if req.origin == fromFunction {
		stamps.Set(protocol.CallerHeader, req.Header.Get(protocol.CallerHeader))
	}
	return header
}

// stamper takes the headers that the router adds to a request.
type stamper interface{ Set(name, value string) }

// storedStamps keeps the router's headers under names that no caller can send.
type storedStamps http.Header

func (s storedStamps) Set(name, value string) { http.Header(s).Set(protocol.StoredPrefix+name, value) }

// stampStored gives an attempt at a stored call the headers of when that was accepted. It reports false for any other request.
func (req *request) stampStored(call *proxy.Call) bool {
	if req.origin != fromPart || req.Header[protocol.StoredPrefix+fullURLHeader] == nil {
		return false
	}
	for stored, values := range req.Header {
		if name, ok := strings.CutPrefix(stored, protocol.StoredPrefix); ok {
			call.Set(name, values[0])
		}
	}
	call.Set(protocol.AttemptHeader, req.Header.Get(protocol.AttemptHeader))
	return true
}
