package trigger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/drain"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// DrainTime is how long a call in flight outlasts a shutdown.
	DrainTime = 30 * time.Second
	// DeliveryTime is how long an AtMostOnce call that does not reach its function is sent
	// again.
	DeliveryTime = 2 * time.Minute

	// maxExcerpt is how much of a failed answer goes into its error.
	maxExcerpt = 1024
)

var (
	// ErrUndelivered is in the error of a call that its function never got.
	ErrUndelivered = errors.New("the call did not reach the function")
	// ErrDied is in the error of a call whose instance or router ended under it. It may have run.
	ErrDied = errors.New("the call got no answer")
	// ErrStopped is in the error of a call that a shutdown ended.
	ErrStopped = errors.New("gitfn stopped")
)

// Loop is what the Deliveries of one part share. Set its exported fields.
type Loop struct {
	Router protocol.Router
	// Fail returns once work is on disk, in the list of failed work.
	Fail func(context.Context, protocol.Failure) error

	isolation isolation
}

// Target is where a call goes.
type Target struct {
	Owner protocol.Owner
	Ref   v1.FunctionReference
	// Channel is the one to resolve Ref in, at Sequence or later. It is empty among the loose
	// objects.
	Channel  string
	Sequence int64
}

// Answer is what came back. Its Status is 0 if nothing did.
type Answer struct {
	Status int
	Header http.Header
	// Body can be only the start.
	Body []byte
}

// Draining returns a context that ends DrainTime after ctx.
// When `gitfn up` stops, it lasts for as long as the router waits for open calls.
func Draining(ctx context.Context) (context.Context, context.CancelFunc) {
	inFlight, cut := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		loop.Sleep(inFlight, DrainTime)
		if drain.AwaitRouter(inFlight) {
			loop.Sleep(inFlight, 5*time.Second) // The last answers have yet to be recorded.
		}
		cut()
	})
	return inFlight, func() {
		stop()
		cut()
	}
}

// send makes one request, and reads the answer to its end. A status of 400 or above is an error.
func (l *Loop) send(
	ctx context.Context, plan Plan, attempt int, keep int64, reuse bool,
) (answer Answer, err error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	ctx = httptrace.WithClientTrace(ctx, trace)
	req, err := l.request(ctx, plan, attempt)
	if err != nil {
		return answer, err
	}
	req.Close = !reuse
	resp, err := l.Router.Transport.RoundTrip(req)
	if err != nil && !connected.Load() {
		return answer, fmt.Errorf("%w: %w", ErrUndelivered, err)
	} else if err != nil {
		return answer, fmt.Errorf("%w: %w", ErrDied, err)
	}
	defer resp.Body.Close()
	answer.Status, answer.Header = resp.StatusCode, resp.Header
	failed := resp.StatusCode >= http.StatusBadRequest
	if failed {
		keep = maxExcerpt
	}
	if keep > 0 {
		answer.Body, err = io.ReadAll(io.LimitReader(resp.Body, keep))
	}
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
	}
	switch {
	case failed && resp.Header.Get(protocol.UndeliveredHeader) != "":
		return answer, fmt.Errorf("%w: %w", ErrUndelivered, failure(answer.Status, answer.Body))
	case failed && resp.Header.Get(protocol.DiedHeader) != "":
		return answer, fmt.Errorf("%w: %w", ErrDied, failure(answer.Status, answer.Body))
	case failed:
		return answer, failure(answer.Status, answer.Body)
	case err != nil:
		return answer, fmt.Errorf("%w in full, as that was cut short: %w", ErrDied, err)
	}
	return answer, nil
}

func (l *Loop) request(ctx context.Context, plan Plan, attempt int) (*http.Request, error) {
	call := plan.Work.Request
	function := protocol.FunctionPath(types.NamespacedName{
		Namespace: plan.Owner.Namespace, Name: plan.Ref.Names()[0],
	})
	address := l.Router.URL
	if call.Host == "" {
		address += function + protocol.EscapePath(call.Path)
	}
	req, err := http.NewRequestWithContext(ctx, call.Method, address, bytes.NewReader(call.Body))
	if err != nil {
		return nil, fmt.Errorf(
			"%q is not a URL's path; escape its special characters, such as %% as %%25",
			call.Path)
	}
	req.Header = make(http.Header, len(call.Header)+6)
	if call.Host != "" {
		// Send an asynchronous call exactly as its caller did. Otherwise net/http would escape
		// the path again, and add its own User-Agent.
		req.Host, req.URL.Opaque = call.Host, function+call.Path
		req.Header["User-Agent"] = nil
	}
	maps.Copy(req.Header, call.Header)
	req.Header.Set(protocol.RequestIDHeader, plan.Work.ID)
	req.Header.Set(protocol.AttemptHeader, strconv.Itoa(attempt))
	if plan.Ref.Pinned() || len(plan.Ref.Weights) > 0 { // Otherwise the name in the path is enough.
		reference, _ := json.Marshal(plan.Ref) // Strings and numbers always encode.
		req.Header.Set(protocol.ReferenceHeader, string(reference))
	}
	if plan.Channel != "" {
		req.Header.Set(protocol.ChannelHeader, plan.Channel)
		req.Header.Set(protocol.SequenceHeader, strconv.FormatInt(plan.Sequence, 10))
	}
	switch call.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		// net/http would repeat these by itself, unless they have a body that it cannot rewind.
		req.Body, req.GetBody = io.NopCloser(bytes.NewReader(call.Body)), nil
	}
	return req, nil
}

// failure describes an answer by its status and the start of its body.
func failure(status int, body []byte) error {
	var own wire.Error
	if json.Unmarshal(body, &own) == nil && own.Message != "" {
		body = []byte(own.Message)
	}
	text := strings.Join(strings.Fields(strings.ToValidUTF8(string(body), "?")), " ")
	if text == "" {
		text = http.StatusText(status)
	}
	return fmt.Errorf("status %d: %s", status, text)
}
