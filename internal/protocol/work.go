package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/fxamacker/cbor/v2"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Headers of stored work on its way to a function.
const (
	// AttemptHeader counts from 1.
	AttemptHeader = "X-Gitfn-Attempt"
	// DiedHeader is on the router's 502 for an instance that ended while it had the request.
	// Only gitfn's parts get it.
	DiedHeader = "X-Gitfn-Died"
	// StoredPrefix starts the names of those headers of an asynchronous call that the router would
	// otherwise write anew, such as X-Forwarded-For. The router takes the prefix off again.
	StoredPrefix = "X-Gitfn-Stored-"
)

// The kinds of trigger that Work comes from.
const (
	RouteKind = "HTTPTrigger"
	QueueKind = "MessageQueueTrigger"
	TimerKind = "TimeTrigger"
	WatchKind = "KubernetesWatchTrigger"
)

// Owner is a function, as the owner of asynchronous calls and failed work. Each has its own room.
type Owner struct {
	Namespace string `json:"namespace"`
	Function  string `json:"function"`
	// Repository is NAMESPACE/NAME. It is empty for a loose trigger's work.
	Repository string `json:"repository,omitempty"`
	// Preview and Channel are a preview's branch and Channel. They are empty in production.
	Preview string `json:"preview,omitempty"`
	Channel string `json:"channel,omitempty"`
}

// Key names the function as it runs.
func (o Owner) Key() types.NamespacedName {
	key := types.NamespacedName{Namespace: o.Namespace, Name: o.Function}
	if o.Channel != "" {
		return v1.PreviewKey(key, o.Channel)
	}
	return key
}

// Request is what a function is sent.
type Request struct {
	Method string `json:"method"`
	// Host is empty unless the request came by a route. Path is then as the caller escaped it.
	Host string `json:"host,omitempty"`
	// Path is what the function sees. It can have a query.
	Path   string      `json:"path"`
	Header http.Header `json:"headers,omitempty"`
	Body   []byte      `json:"body,omitempty"`
}

// Work is an asynchronous call, a message, a timer's run or a watch's event.
type Work struct {
	// ID is the X-Request-Id of every attempt.
	ID string `json:"id"`
	// Kind and Trigger name the trigger, in the Owner's namespace.
	Kind    string `json:"kind"`
	Trigger string `json:"trigger"`
	// Retries applies once that trigger is gone.
	Retries int     `json:"retries"`
	Request Request `json:"request"`
	// AuthHeader is the header in which the route takes credentials, if it has chosen one.
	AuthHeader string `json:"authHeader,omitempty"`
}

// AsyncCall asks for a call to be stored. The queue gives the Work its ID.
type AsyncCall struct {
	Owner Owner
	Work  Work
	// IdempotencyKey, if set, is a digest of all that makes two requests the same but for their bodies.
	IdempotencyKey string
}

// Failure is Work that has used up its attempts, or was cut off.
type Failure struct {
	Owner            Owner
	Work             Work
	Attempts, Status int
	Error            string
}

// The states of an asynchronous call.
const (
	CallQueued    = "Queued"
	CallRunning   = "Running"
	CallSucceeded = "Succeeded"
	CallFailed    = "Failed"
)

// CallStatus says how far an asynchronous call has come.
type CallStatus struct {
	ID string `json:"id"`
	Owner
	State    string `json:"state"`
	Attempts int    `json:"attempts"`
	// Status is that of the last answer, or 0.
	Status int `json:"status"`
	// Error says why the last attempt failed.
	Error string `json:"error,omitempty"`
}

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

// Backlog is what is stored for one Owner.
type Backlog struct {
	Owner
	// Failed counts its failed work.
	Failed int `json:"failed"`
	// Full says that new work is refused.
	Full bool `json:"full,omitempty"`
}

// Work is stored and sent as CBOR. JSON would change headers that are not UTF-8, and inflate bodies.
var (
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString, Time: cbor.TimeUnixMicro}.EncMode()
	decoder, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, FieldNameByteString: cbor.FieldNameByteStringAllowed,
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
	}.DecMode()
)

// Encode returns Work, or a value that holds some, as it is stored and sent.
func Encode(value any) []byte {
	encoded, _ := encoder.Marshal(value) // Strings, numbers and times always encode.
	return encoded
}

// Decode reads what Encode has made.
func Decode(encoded []byte, into any) error { return decoder.Unmarshal(encoded, into) }

// Accept returns a call's ID once the call is on disk.
func (q Queue) Accept(ctx context.Context, call AsyncCall) (id string, err error) {
	err = q.send(ctx, "/calls", call, &id)
	return id, err
}

// Fail returns once the work is on disk, in the list of failed work.
func (q Queue) Fail(ctx context.Context, failure Failure) error {
	return q.send(ctx, "/failures", failure, &wire.None{})
}

func (q Queue) send(ctx context.Context, path string, in, out any) error {
	resp, err := q.Do(ctx, http.MethodPost, path, bytes.NewReader(Encode(in)))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

// CallStatus finds an asynchronous call.
func (q Queue) CallStatus(ctx context.Context, id string) (status CallStatus, err error) {
	err = q.Call(ctx, http.MethodGet, "/calls/"+url.PathEscape(id), nil, &status)
	return status, err
}

// Backlogs returns those of all Owners that have failed work or no room.
func (q Queue) Backlogs(ctx context.Context) (backlogs []Backlog, err error) {
	err = q.Call(ctx, http.MethodGet, "/backlogs", nil, &backlogs)
	return backlogs, err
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
