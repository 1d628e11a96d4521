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

// maxUnstored bounds the bodies of one function that are in a router's memory, on their way to the disk.
const maxUnstored = 128 << 20

var errUnstored = wire.Errorf(http.StatusServiceUnavailable,
	"the limit of %s of requests being received for this function is reached; try again", size(maxUnstored))

// unstored counts those bytes for each function.
type unstored struct {
	mu    sync.Mutex
	bytes map[types.NamespacedName]int
}

// add reports whether the function is still within its limit.
func (u *unstored) add(function types.NamespacedName, bytes int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.bytes == nil {
		u.bytes = map[types.NamespacedName]int{}
	}
	if u.bytes[function] += bytes; u.bytes[function] == 0 {
		delete(u.bytes, function)
	}
	return u.bytes[function] <= maxUnstored
}

// countedBody counts bytes as they come, so that a caller who only announces a large body takes nothing.
type countedBody struct {
	io.Reader
	unstored *unstored
	function types.NamespacedName
	bytes    int
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.bytes += n; !b.unstored.add(b.function, n) {
		return n, errUnstored
	}
	return n, err
}

// readWhole reads the body of a request that is to be stored. Call release once that is done.
func (rt *router) readWhole(req *request, timeout time.Duration) (body []byte, release func(), err error) {
	limit := min(protocol.MaxMessage, rt.limits.BodyBytes)
	tooLarge := wire.Errorf(http.StatusRequestEntityTooLarge,
		"the request's body exceeds the limit of %s for what is stored; keep the data elsewhere, and send its address", size(limit))
	if req.ContentLength > limit {
		return nil, nil, tooLarge
	} else if req.ContentLength == 0 {
		return nil, func() {}, nil
	}
	counted := &countedBody{Reader: io.LimitReader(req.Body, limit+1), unstored: &rt.unstored, function: req.function}
	release = func() { rt.unstored.add(req.function, -counted.bytes) }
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
	case !errors.Is(err, errUnstored):
		err = wire.Errorf(http.StatusBadRequest, "the request's body is malformed: %v", err)
	}
	release()
	return nil, nil, err
}
