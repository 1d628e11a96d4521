package protocol

import (
	"context"
	"net/http"
	"time"
)

// FailedWork is an entry of the list of failed work.
type FailedWork struct {
	ID string `json:"id"`
	Owner
	Kind     string `json:"kind"`
	Trigger  string `json:"trigger"`
	Attempts int    `json:"attempts"`
	// Status is that of the last answer, or 0.
	Status int       `json:"status"`
	Error  string    `json:"error"`
	Time   time.Time `json:"time"`
}

// FailedDetail is an entry with its request, in which credentials are masked.
type FailedDetail struct {
	FailedWork
	Method  string      `json:"method"`
	Host    string      `json:"host,omitempty"`
	Path    string      `json:"path"`
	Headers http.Header `json:"headers"`
	// Body is empty unless it is text. BodyBase64 has any other.
	Body       string `json:"body"`
	BodyBase64 []byte `json:"bodyBase64,omitempty"`
}

// FailedFilter picks failed work. Each field that is set must match.
type FailedFilter struct {
	ID         string `json:"id,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Function   string `json:"function,omitempty"`
	Repository string `json:"repository,omitempty"`
	Preview    string `json:"preview,omitempty"`
	// Limit, unless it is 0, bounds how many entries of each function are listed.
	Limit int `json:"limit,omitempty"`
}

// Matches reports whether the filter can pick work of an Owner.
func (f FailedFilter) Matches(o Owner) bool {
	fits := func(want, got string) bool { return want == "" || want == got }
	return fits(f.Namespace, o.Namespace) && fits(f.Function, o.Function) &&
		fits(f.Repository, o.Repository) && fits(f.Preview, o.Preview)
}

// ListFailed returns failed work, oldest first.
func (q Queue) ListFailed(ctx context.Context, filter FailedFilter) (failed []FailedWork, err error) {
	err = q.Call(ctx, http.MethodPost, "/failed/list", filter, &failed)
	return failed, err
}

// ShowFailed returns the entry that has the filter's ID.
func (q Queue) ShowFailed(ctx context.Context, filter FailedFilter) (detail FailedDetail, err error) {
	err = q.Call(ctx, http.MethodPost, "/failed/show", filter, &detail)
	return detail, err
}

// RetryFailed moves failed work back to its function's backlog, and counts it.
func (q Queue) RetryFailed(ctx context.Context, filter FailedFilter) (n int, err error) {
	err = q.Call(ctx, http.MethodPost, "/failed/retry", filter, &n)
	return n, err
}

// DropFailed deletes failed work, and counts it.
func (q Queue) DropFailed(ctx context.Context, filter FailedFilter) (n int, err error) {
	err = q.Call(ctx, http.MethodPost, "/failed/drop", filter, &n)
	return n, err
}
