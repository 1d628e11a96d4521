package admin

import (
	"maps"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// functionBacklog is a function that has failed work, or no room for more work.
type functionBacklog struct {
	// Function is NAMESPACE/NAME. With Repo and Preview, it is the query for /api/failed that picks what Failed counts.
	Function string `json:"function"`
	Repo     string `json:"repo"`
	Preview  string `json:"preview"`
	Failed   int    `json:"failed"`
	Full     bool   `json:"full"`
}

// scopeBacklogs tells the dashboard where there is failed work. The overview does not,
// since that would then have to wait for the queue.
func (s server) scopeBacklogs(r *http.Request, _ wire.None) ([]functionBacklog, error) {
	sc, err := s.scopeOf(r)
	if err != nil {
		return nil, err
	}
	all, err := s.Queue.Backlogs(r.Context())
	if err != nil {
		return nil, err
	}
	return sc.backlogsOf(all, confinedTo(r) == nil), nil
}

// backlogsOf returns the scope's backlogs by function. A Repository's include those of its previews.
// withOrphans adds the work that no Repository would show: that of loose triggers, and of Repositories that are gone.
func (sc scope) backlogsOf(all []protocol.Backlog, withOrphans bool) []functionBacklog {
	filters := map[string]protocol.FailedFilter{}
	for _, backlog := range all {
		name := backlog.Namespace + "/" + backlog.Function
		filter := protocol.FailedFilter{Namespace: backlog.Namespace, Function: backlog.Function, Repository: backlog.Repository, Preview: sc.preview}
		owns := func(repository v1.Repository) bool {
			return client.ObjectKeyFromObject(&repository).String() == backlog.Repository
		}
		_, seen := filters[name]
		switch {
		case withOrphans && sc.preview == "" && !slices.ContainsFunc(sc.all, owns):
			filter.Repository = "" // No query picks loose work alone, so this one picks all of the function's.
			filters[name] = filter
		case !seen && sc.repository != nil && owns(*sc.repository) && filter.Matches(backlog.Owner):
			filters[name] = filter
		}
	}

	found := []functionBacklog{}
	for _, name := range slices.Sorted(maps.Keys(filters)) {
		filter := filters[name]
		sum := functionBacklog{Function: name, Repo: filter.Repository, Preview: filter.Preview}
		for _, backlog := range all {
			if filter.Matches(backlog.Owner) {
				sum.Failed += backlog.Failed
				sum.Full = sum.Full || backlog.Full
			}
		}
		found = append(found, sum)
	}
	return found
}
