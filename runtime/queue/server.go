package queue

import (
	"context"
	"io"
	"net/http"

	"gitfn.dev/gitfn/internal/disk"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// maxWork bounds one request with a call or with failed work.
const maxWork = 64 << 20

// diskMargin is extra free space that a new asynchronous call needs. Anybody can send those, and
// they must not fill the disk so far that commits and the results of calls cannot be stored.
const diskMargin = 48 << 20

func (q *queue) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /messages", wire.Handle(q.own.servePublish))
	mux.HandleFunc("GET /messages", q.own.serveRead)
	mux.Handle("POST /calls", handleWork(q.accept))
	mux.Handle("GET /calls/{id}", wire.Handle(q.serveCallStatus))
	fail := func(ctx context.Context, failure protocol.Failure) (wire.None, error) {
		return wire.None{}, q.fail(ctx, failure, true)
	}
	mux.Handle("POST /failures", handleWork(fail))
	mux.Handle("GET /backlogs", wire.Handle(func(r *http.Request, _ wire.None) ([]protocol.Backlog, error) {
		return q.backlogs(r.Context())
	}))
	mux.Handle("POST /failed/list", wire.Handle(q.serveList))
	mux.Handle("POST /failed/show", wire.Handle(q.serveShow))
	mux.Handle("POST /failed/retry", wire.Handle(q.serveRetry))
	mux.Handle("POST /failed/drop", wire.Handle(q.serveDrop))
	return mux
}

// handleWork is wire.Handle for a request that protocol.Encode has made.
func handleWork[In, Out any](f func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxWork))
		if err == nil {
			err = protocol.Decode(body, &in)
		}
		if err != nil {
			wire.Fail(w, wire.Errorf(http.StatusBadRequest, "read request: %v", err))
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), brokerTimeout)
		defer cancel()
		if out, err := f(ctx, in); err != nil {
			wire.Fail(w, err)
		} else {
			wire.WriteJSON(w, http.StatusOK, out)
		}
	}
}

// accept stores an asynchronous call, and returns its ID.
func (q *queue) accept(ctx context.Context, call protocol.AsyncCall) (id string, err error) {
	var link *link
	if full := disk.CheckAfter(q.own.dir, diskMargin); q.own.embedded() && full != nil {
		err = wire.Errorf(http.StatusInsufficientStorage, "%v", full)
	} else {
		link, err = q.own.connectForNewWork(ctx)
	}
	if err == nil {
		id, err = link.work.Of(call.Owner).Accept(ctx, call.Work, call.IdempotencyKey)
		q.callers.wake(call.Owner)
	}
	if err != nil {
		q.countCall(call.Owner, "Refused")
		return "", err
	}
	q.countCall(call.Owner, "Accepted")
	return id, nil
}

func (q *queue) serveCallStatus(r *http.Request, _ wire.None) (protocol.CallStatus, error) {
	link, err := q.own.connect(r.Context())
	if err != nil {
		return protocol.CallStatus{}, err
	}
	return link.work.Status(r.Context(), r.PathValue("id"))
}
