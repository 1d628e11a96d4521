package router

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// maxBuffered bounds the bytes of one function's request bodies that a router holds in memory
// while they wait to be stored by the queue.
const maxBuffered = 128 << 20

var errBufferFull = wire.Errorf(http.StatusServiceUnavailable,
	"the limit of %s of requests being received for this function is reached; try again", size(maxBuffered))

// bufferedBytes counts those bytes for each function.
type bufferedBytes struct {
	mu    sync.Mutex
	bytes map[types.NamespacedName]int
}

// add reports whether the function is still within its limit.
func (b *bufferedBytes) add(function types.NamespacedName, bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes == nil {
		b.bytes = map[types.NamespacedName]int{}
	}
	if b.bytes[function] += bytes; b.bytes[function] == 0 {
		delete(b.bytes, function)
	}
	return b.bytes[function] <= maxBuffered
}

// countedBody counts bytes as they arrive, so that a caller cannot use up the limit just by
// announcing a large body.
type countedBody struct {
	io.Reader
	buffered *bufferedBytes
	function types.NamespacedName
	bytes    int
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.bytes += n; !b.buffered.add(b.function, n) {
		return n, errBufferFull
	}
	return n, err
}

// readWhole reads the body of a request that is to be stored. Call release once that is done.
func (rt *router) readWhole(req *request, timeout time.Duration) (body []byte, release func(), err error) {
	limit := min(protocol.MaxMessage, rt.limits.BodyBytes)
	tooLarge := wire.Errorf(http.StatusRequestEntityTooLarge,
		"the request's body exceeds the limit of %s for what is stored; keep the data elsewhere, and send its address",
		size(limit))
	if req.ContentLength > limit {
		return nil, nil, tooLarge
	} else if req.ContentLength == 0 {
		return nil, func() {}, nil
	}
	counted := &countedBody{Reader: io.LimitReader(req.Body, limit+1), buffered: &rt.buffered, function: req.function}
	release = func() { rt.buffered.add(req.function, -counted.bytes) }
	connection := http.NewResponseController(req.w)
	_ = connection.SetReadDeadline(time.Now().Add(timeout))
	body, err = io.ReadAll(counted)
	_ = connection.SetReadDeadline(time.Time{})

	switch {
	case int64(len(body)) > limit:
		err = tooLarge
	case err == nil:
		return body, release, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = wire.Errorf(http.StatusRequestTimeout, "the request's body did not arrive within %s", timeout)
	case !errors.Is(err, errBufferFull):
		err = wire.Errorf(http.StatusBadRequest, "the request's body is malformed: %v", err)
	}
	release()
	return nil, nil, err
}
