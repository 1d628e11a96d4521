package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/harness"
)

// router is one that clients can call just now.
type router struct{ name, url string }

// startClients calls functions, at once and asynchronously, and publishes messages until stop is called.
func (r *run) startClients() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var clients sync.WaitGroup
	repeat := func(pause time.Duration, step func()) {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				step()
			}
		})
	}
	for _, route := range []string{"a", "a", "b"} {
		repeat(15*time.Millisecond, func() { r.call(r.t.Context(), route, "") })
	}
	repeat(500*time.Millisecond, func() { r.call(r.t.Context(), "pinned", "") })
	repeat(100*time.Millisecond, func() {
		if id := fmt.Sprint("message-", r.sent.Add(1)); r.publish(id) == nil {
			r.noteAccepted(history.Delivery, id)
		}
	})
	// With two senders, some calls are stored together.
	for range 2 {
		repeat(150*time.Millisecond, func() { r.callLater("later") })
	}
	return func() {
		cancel()
		clients.Wait()
	}
}

func (r *run) noteAccepted(kind, id string) {
	r.record(func(h *history.History) {
		h.Accepted = append(h.Accepted, history.Work{Moment: r.moment(), Kind: kind, ID: id})
	})
}

// callLater makes one asynchronous call, whose ID starts with name, and reports whether it got 202.
func (r *run) callLater(name string) bool {
	n, routers := r.sent.Add(1), *r.routers.Load()
	if len(routers) == 0 {
		return false
	}
	id := fmt.Sprint(name, "-", n)
	answer, err := r.post(r.t.Context(), routers[int(n)%len(routers)].url+"/later?kind="+history.AsyncCall, id)
	if err != nil || answer.Status != http.StatusAccepted {
		return false
	}
	r.noteAccepted(history.AsyncCall, id)
	return true
}

// call sends one request through one of the routers, and reports whether it got 200.
// It is a POST, which Go's client does not repeat by itself.
func (r *run) call(ctx context.Context, route, misdeed string) bool {
	// The clock comes first, so that a call to a router that is being killed falls within that fault.
	began, n, routers := r.now(), r.sent.Add(1), *r.routers.Load()
	if len(routers) == 0 {
		return false
	}
	via := routers[int(n)%len(routers)]
	call := history.Call{ID: fmt.Sprint(route, "-", n), Router: via.name, Function: route}
	if route == "pinned" {
		call.Function, call.Pinned = "a", true
	}
	url := via.url + "/" + route + "?kind=request"
	if misdeed != "" {
		url += "&misdeed=" + misdeed
	}
	answer, err := r.post(ctx, url, call.ID)
	if call.Span = (history.Span{Began: began, Ended: r.now()}); err != nil {
		call.Error = err.Error()
	} else if call.Status, call.Revision = answer.Status, answer.Header.Get(protocol.RevisionHeader); call.Status != http.StatusOK {
		call.Error = strings.TrimSpace(answer.Body)
	} else if call.Code, err = strconv.Atoi(answer.Body); err != nil {
		call.Code, call.Error = -1, answer.Body
	}
	if r.t.Context().Err() == nil {
		r.record(func(h *history.History) { h.Calls = append(h.Calls, call) })
	}
	return call.Status == http.StatusOK
}

func (r *run) post(ctx context.Context, url, body string) (harness.Answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return harness.Answer{}, err
	}
	req.Host = r.site.Host()
	resp, err := harness.Client.Do(req)
	if err != nil {
		return harness.Answer{}, err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	return harness.Answer{Status: resp.StatusCode, Header: resp.Header, Body: string(content)}, err
}
