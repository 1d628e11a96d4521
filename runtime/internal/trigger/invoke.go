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
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

const (
	// DrainTime is how long a call in flight outlasts a shutdown.
	DrainTime = 30 * time.Second
	// DeliveryTime is how long a call that does not reach its function is sent again.
	DeliveryTime = 2 * time.Minute

	// maxExcerpt is how much of a failed answer goes into its error.
	maxExcerpt = 1024
)

var (
	// ErrUndelivered is in the error of a call that its function never got.
	ErrUndelivered = errors.New("the call did not reach the function")
	// ErrNoAnswer is in the error of a call whose connection broke. It may have run.
	ErrNoAnswer = errors.New("the call got no answer")
	// ErrStopped is in the error of a call that a shutdown ended.
	ErrStopped = errors.New("gitfn stopped")
)

// Call is a request to the trigger's function.
type Call struct {
	Method string
	// Path is what the function sees. It can have a query.
	Path   string
	Header http.Header
	Body   []byte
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
		kube.Sleep(inFlight, DrainTime)
		if drain.AwaitRouter(inFlight) {
			kube.Sleep(inFlight, 5*time.Second) // The last answers have yet to be recorded.
		}
		cut()
	})
	return inFlight, func() {
		stop()
		cut()
	}
}

// Invoke calls the trigger's function, at most once, and reads the answer to
// its end. A status of 400 or above is an error.
//
// A call that was not delivered is built and sent again, each time from the
// trigger as it is then, because a commit may have renamed its function. Once
// ctx ends nothing more is sent, and a call in flight has DrainTime left.
func (h *Handle[T]) Invoke(ctx context.Context, build func(T) Call) error {
	inFlight, cut := Draining(ctx)
	defer cut()

	var backoff kube.Backoff
	for deadline := time.Now().Add(DeliveryTime); ; {
		b := h.binding.Load()
		_, whole, err := h.send(inFlight, b, build(b.trigger), 0, false)
		undelivered := errors.Is(err, ErrUndelivered)
		if undelivered && time.Now().Before(deadline) && kube.Sleep(ctx, backoff.Next(5*time.Second)) {
			continue
		}
		if ctx.Err() != nil && !whole {
			return fmt.Errorf("%w: %w", ErrStopped, err)
		}
		return err
	}
}

// send makes one request. Whole says that the function's whole answer is in.
func (h *Handle[T]) send(ctx context.Context, b *binding[T], call Call, keep int64, reuse bool) (answer Answer, whole bool, err error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := h.request(ctx, b, call)
	if err != nil {
		return answer, false, err
	}
	// On a kept connection, a call that met a closing router would look as if it may have run.
	req.Close = !reuse
	resp, err := h.router.Transport.RoundTrip(req)
	if err != nil && !connected.Load() {
		return answer, false, fmt.Errorf("%w: %w", ErrUndelivered, err)
	} else if err != nil {
		return answer, false, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer resp.Body.Close()
	answer.Status, answer.Header = resp.StatusCode, resp.Header
	if answer.Body, err = io.ReadAll(io.LimitReader(resp.Body, max(keep, maxExcerpt))); err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
	}
	failed, excerpt := resp.StatusCode >= http.StatusBadRequest, answer.Body[:min(len(answer.Body), maxExcerpt)]
	switch {
	case failed && resp.Header.Get(protocol.UndeliveredHeader) != "":
		return answer, false, fmt.Errorf("%w: %w", ErrUndelivered, failure(resp.StatusCode, excerpt))
	case failed:
		return answer, true, failure(resp.StatusCode, excerpt)
	case err != nil:
		return answer, false, fmt.Errorf("the answer was cut short: %w", err)
	}
	return answer, true, nil
}

func (h *Handle[T]) request(ctx context.Context, b *binding[T], call Call) (*http.Request, error) {
	ref := b.trigger.Target()
	function := types.NamespacedName{Namespace: h.Key.Namespace, Name: ref.Names()[0]}
	path := protocol.EscapePath(call.Path)
	req, err := http.NewRequestWithContext(ctx, call.Method, h.router.URL+protocol.FunctionPath(function)+path, bytes.NewReader(call.Body))
	if err != nil {
		return nil, fmt.Errorf("%q is not a URL's path; escape its special characters, such as %% as %%25", call.Path)
	}
	maps.Copy(req.Header, call.Header)
	reference, _ := json.Marshal(ref) // Strings and numbers always encode.
	req.Header.Set(protocol.ReferenceHeader, string(reference))
	if b.channel != "" {
		req.Header.Set(protocol.ChannelHeader, b.channel)
		req.Header.Set(protocol.SequenceHeader, strconv.FormatInt(b.sequence, 10))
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
