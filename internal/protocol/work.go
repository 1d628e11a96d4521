package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"

	"github.com/fxamacker/cbor/v2"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Headers of stored work on its way to a function.
const (
	// AttemptHeader counts from 1.
	AttemptHeader = "X-Gitfn-Attempt"
	// DiedHeader is on the router's 502 when an instance ended while it handled the request.
	// Only gitfn's parts get this header.
	DiedHeader = "X-Gitfn-Died"
	// StoredPrefix protects the headers of an asynchronous call, such as X-Forwarded-For, that
	// the router would otherwise overwrite on delivery. The router takes the prefix off again.
	StoredPrefix = "X-Gitfn-Stored-"
)

// The kinds of trigger that Work comes from.
const (
	RouteKind = "HTTPTrigger"
	QueueKind = "MessageQueueTrigger"
	TimerKind = "TimeTrigger"
	WatchKind = "KubernetesWatchTrigger"
)

// Owner is the function that asynchronous calls and failed work belong to. Each Owner has its
// own storage quota.
type Owner struct {
	Namespace string `json:"namespace"`
	Function  string `json:"function"`
	// Repository is NAMESPACE/NAME. It is empty for a loose trigger's work.
	Repository string `json:"repository,omitempty"`
	// Preview and Channel are a preview's branch and Channel. They are empty in production.
	Preview string `json:"preview,omitempty"`
	Channel string `json:"channel,omitempty"`
}

// Key returns the same name for the function as live.Function.Key.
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
	// Retries is used if the trigger has been removed. Until then, the trigger's setting counts.
	Retries int     `json:"retries"`
	Request Request `json:"request"`
	// AuthHeader is the header in which the route takes credentials, if it has chosen one.
	AuthHeader string `json:"authHeader,omitempty"`
}

// AsyncCall asks for a call to be stored. The queue gives the Work its ID.
type AsyncCall struct {
	Owner Owner
	Work  Work
	// IdempotencyKey, if set, is a digest of the caller's key, identity, method and URL. It does
	// not cover the body.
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

// Backlog is what is stored for one Owner.
type Backlog struct {
	Owner
	// Failed counts its failed work.
	Failed int `json:"failed"`
	// Full says that new work is refused.
	Full bool `json:"full,omitempty"`
}

// Work is stored and sent as CBOR, because JSON would change headers that are not UTF-8, and
// would make bodies larger.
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

// Backlogs lists the Owners that have failed work, or whose quota is used up.
func (q Queue) Backlogs(ctx context.Context) (backlogs []Backlog, err error) {
	err = q.Call(ctx, http.MethodGet, "/backlogs", nil, &backlogs)
	return backlogs, err
}
