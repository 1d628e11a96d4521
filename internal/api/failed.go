package api

import (
	"context"
	"net/http"
	"net/url"

	"gitfn.dev/gitfn/internal/protocol"
)

// FailedList is what `gitfn failed list -o json` prints, and the answer to GET /api/failed.
//
// That route, POST /api/failed/retry and POST /api/failed/drop take the query
// parameters repo, function (NAME or NAMESPACE/NAME) and preview (a branch). The list
// also takes limit, for each function. The other two need id, function or all. GET
// /api/failed/ID answers with a protocol.FailedDetail.
type FailedList struct {
	// Failed has the oldest first.
	Failed []protocol.FailedWork `json:"failed"`
}

// FailedCount is the answer to a retry or a drop.
type FailedCount struct {
	Count int `json:"count"`
}

// FailedQuery picks failed work. Each field that is set must match.
type FailedQuery struct {
	ID, Function, Preview string
	// All must be set for a retry or a drop that names neither an ID nor a function.
	All bool
}

func (q FailedQuery) encode() string {
	values := url.Values{"id": {q.ID}, "function": {q.Function}, "preview": {q.Preview}}
	if q.All {
		values.Set("all", "true")
	}
	return "&" + values.Encode()
}

// ListFailed returns failed work.
func (c Client) ListFailed(ctx context.Context, query FailedQuery) (list FailedList, err error) {
	err = c.Call(ctx, http.MethodGet, c.Path("failed")+query.encode(), nil, &list)
	return list, err
}

// ShowFailed returns one entry, with its request.
func (c Client) ShowFailed(ctx context.Context, id string) (detail protocol.FailedDetail, err error) {
	err = c.Call(ctx, http.MethodGet, c.Path("failed", id), nil, &detail)
	return detail, err
}

// SettleFailed takes work off the list, and counts it. The verb is retry or drop.
func (c Client) SettleFailed(ctx context.Context, verb string, query FailedQuery) (int, error) {
	var done FailedCount
	err := c.Call(ctx, http.MethodPost, c.Path("failed", verb)+query.encode(), nil, &done)
	return done.Count, err
}

// CallStatus finds an asynchronous call.
func (c Client) CallStatus(ctx context.Context, id string) (status protocol.CallStatus, err error) {
	err = c.Call(ctx, http.MethodGet, c.Path("calls", id), nil, &status)
	return status, err
}
