package admin

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// failedFilter reads the query that api.FailedList describes. For a Repository's token, confine has set repo.
// The Repository need not exist, since failed work outlasts it.
func failedFilter(r *http.Request) protocol.FailedFilter {
	query := r.URL.Query()
	filter := protocol.FailedFilter{
		ID: query.Get("id"), Function: query.Get("function"),
		Repository: query.Get("repo"), Preview: query.Get("preview"),
	}
	if namespace, name, ok := strings.Cut(filter.Function, "/"); ok && name != "" {
		filter.Namespace, filter.Function = namespace, name
	}
	return filter
}

func (s server) listFailed(r *http.Request, _ wire.None) (list api.FailedList, err error) {
	filter := failedFilter(r)
	if limit := r.URL.Query().Get("limit"); limit != "" {
		if filter.Limit, err = strconv.Atoi(limit); err != nil || filter.Limit < 1 {
			return list, wire.Errorf(http.StatusBadRequest, "the limit %.20q is not a number from 1", limit)
		}
	}
	list.Failed, err = s.Queue.ListFailed(r.Context(), filter)
	return list, err
}

func (s server) showFailed(r *http.Request, _ wire.None) (protocol.FailedDetail, error) {
	filter := failedFilter(r)
	filter.ID = r.PathValue("id")
	return s.Queue.ShowFailed(r.Context(), filter)
}

// settleFailed returns the handler of a retry or a drop.
func settleFailed(settle func(context.Context, protocol.FailedFilter) (int, error)) http.HandlerFunc {
	return wire.Handle(func(r *http.Request, _ wire.None) (done api.FailedCount, err error) {
		filter := failedFilter(r)
		// An ID that a script has lost on the way must not come to mean everything.
		if filter.ID == "" && filter.Function == "" && r.URL.Query().Get("all") != "true" {
			return done, wire.Errorf(http.StatusBadRequest, "name an ID or a function, or ask for all")
		}
		done.Count, err = settle(r.Context(), filter)
		return done, err
	})
}

func (s server) callStatus(r *http.Request, _ wire.None) (protocol.CallStatus, error) {
	status, err := s.Queue.CallStatus(r.Context(), r.PathValue("id"))
	if repo := r.URL.Query().Get("repo"); err == nil && repo != "" && status.Repository != repo {
		return protocol.CallStatus{}, wire.Errorf(http.StatusNotFound, "Repository %s has no asynchronous call %.80q", repo, status.ID)
	}
	return status, err
}

// backlogs returns, by Repository, the functions that have failed work or no room. Loose triggers' are under "".
func (s server) backlogs(ctx context.Context) map[string][]protocol.Backlog {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	all, _ := s.Queue.Backlogs(ctx) // The rest of the status does not need the queue.
	byRepository := map[string][]protocol.Backlog{}
	for _, backlog := range all {
		byRepository[backlog.Repository] = append(byRepository[backlog.Repository], backlog)
	}
	return byRepository
}

// addFailedWork counts a Repository's failed work, and warns of it.
func addFailedWork(status *api.RepositoryStatus, backlogs []protocol.Backlog) {
	for _, backlog := range backlogs {
		status.Failed += backlog.Failed
		function := "function " + backlog.Function
		if backlog.Preview != "" {
			function += " of the preview " + backlog.Preview
		}
		if backlog.Failed > 0 {
			message := fmt.Sprintf("%s has failed work (%d); see `gitfn failed list`", function, backlog.Failed)
			status.Warnings = append(status.Warnings, v1.Problem{Message: message})
		}
		if backlog.Full {
			message := function + " has no room for more work, which is refused; let it catch up, and retry or drop what has failed"
			status.Warnings = append(status.Warnings, v1.Problem{Message: message})
		}
	}
}
