package queue

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/redact"
	"gitfn.dev/gitfn/runtime/queue/internal/backlog"
)

// fail stores failed work. isNew says that it does not come from the function's own backlog.
func (q *queue) fail(ctx context.Context, failure protocol.Failure, isNew bool) error {
	if err := q.own.checkDisk(); err != nil {
		return err
	}
	link, err := q.own.connect(ctx)
	if err != nil {
		return err
	}
	if err := link.work.Of(failure.Owner).Fail(ctx, failure, isNew); err != nil {
		return err
	}
	q.log.Warn("work has failed, and is kept; see `gitfn failed list`", "function", failure.Owner.Key(),
		"trigger", failure.Work.Trigger, "id", failure.Work.ID,
		"attempts", failure.Attempts, "error", failure.Error)
	return nil
}

// listBacklogs returns the backlogs that are not empty. It does not start an embedded broker
// that has never been used.
func (q *queue) listBacklogs(ctx context.Context) ([]backlog.Listed, error) {
	if !q.own.inUse() {
		return nil, nil
	}
	link, err := q.own.connect(ctx)
	if err != nil {
		return nil, err
	}
	all, err := link.work.List(ctx)
	return slices.DeleteFunc(all, func(b backlog.Listed) bool { return b.State.Msgs == 0 }), err
}

// backlogs returns those that have failed work or have used up their quota.
func (q *queue) backlogs(ctx context.Context) (found []protocol.Backlog, err error) {
	all, err := q.listBacklogs(ctx)
	if err != nil {
		return nil, err
	}
	full := backlog.Full(all)
	for _, b := range all {
		failed, err := b.CountFailed(ctx)
		if err != nil {
			return nil, err
		} else if failed > 0 || full[b.Backlog] {
			found = append(found, protocol.Backlog{Owner: b.Owner, Failed: failed, Full: full[b.Backlog]})
		}
	}
	slices.SortFunc(found, func(a, b protocol.Backlog) int {
		return cmp.Compare(a.Key().String(), b.Key().String())
	})
	return found, nil
}

// eachFailed visits the entries that a filter picks, and counts them. It is an error if the
// filter has an ID that no entry has. If visit fails, the other entries are still visited.
func (q *queue) eachFailed(
	ctx context.Context, filter protocol.FailedFilter, visit func(*backlog.Entry) error,
) (n int, _ error) {
	all, err := q.listBacklogs(ctx)
	if err != nil {
		return 0, err
	}
	var first error
	for _, b := range all {
		if !filter.Matches(b.Owner) {
			continue
		}
		before := n
		for entry, err := range b.AllFailed(ctx, filter.ID) {
			if err != nil {
				return n, err
			}
			first = cmp.Or(first, visit(entry))
			if n++; n-before == filter.Limit {
				break
			}
		}
	}
	if n == 0 && filter.ID != "" {
		return 0, wire.Errorf(http.StatusNotFound,
			"no failed work has the ID %.80q; see `gitfn failed list`",
			filter.ID)
	}
	return n, first
}

func (q *queue) serveList(r *http.Request, filter protocol.FailedFilter) ([]protocol.FailedWork, error) {
	list := []protocol.FailedWork{}
	_, err := q.eachFailed(r.Context(), filter, func(entry *backlog.Entry) error {
		list = append(list, entry.FailedWork)
		return nil
	})
	slices.SortStableFunc(list, func(a, b protocol.FailedWork) int { return a.Time.Compare(b.Time) })
	return list, err
}

func (q *queue) serveShow(
	r *http.Request, filter protocol.FailedFilter,
) (detail protocol.FailedDetail, err error) {
	if filter.ID == "" {
		return detail, wire.Errorf(http.StatusBadRequest, "the ID is empty")
	}
	_, err = q.eachFailed(r.Context(), filter, func(entry *backlog.Entry) error {
		work, err := entry.Work(r.Context())
		detail = redact.Detail(entry.FailedWork, work)
		return err
	})
	return detail, err
}

func (q *queue) serveRetry(r *http.Request, filter protocol.FailedFilter) (int, error) {
	return q.eachFailed(r.Context(), filter, func(entry *backlog.Entry) error {
		defer q.callers.wake(entry.Owner)
		return entry.Retry(r.Context())
	})
}

func (q *queue) serveDrop(r *http.Request, filter protocol.FailedFilter) (int, error) {
	return q.eachFailed(r.Context(), filter, func(entry *backlog.Entry) error {
		return entry.Drop(r.Context())
	})
}
