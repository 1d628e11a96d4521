// Package failedlist stands in for the queue's list of failed work, in the tests of the timer
// and the watcher.
package failedlist

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// List keeps what its Queue is given.
type List struct {
	Queue protocol.Queue
	// Full makes it refuse.
	Full atomic.Bool

	mu     sync.Mutex
	failed []protocol.Failure
}

// New returns a List that lasts as long as the test.
func New(t testing.TB) *List {
	endpoint, client := wire.InMemory()
	list := &List{Queue: protocol.Queue{Client: client}}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	go endpoint.Serve(ctx, list) //nolint:errcheck // Without it, entries go missing.
	return list
}

func (l *List) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var failure protocol.Failure
	body, err := io.ReadAll(r.Body)
	if err != nil || protocol.Decode(body, &failure) != nil || l.Full.Load() {
		wire.Fail(w, wire.Errorf(http.StatusInsufficientStorage, "the list does not take it"))
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = append(l.failed, failure)
	wire.WriteJSON(w, http.StatusOK, wire.None{})
}

// All returns the entries, oldest first.
func (l *List) All() []protocol.Failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.failed)
}
