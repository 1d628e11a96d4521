package queue

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/wire"
)

// storageLimit knows whether an external broker is near its account's limit. At the limit it would
// refuse every write, also those that finish old work, and so could never get out of that state.
type storageLimit struct {
	mu     sync.Mutex
	looked time.Time
	err    error
}

// connectForNewWork is connect, but refuses while the broker is nearly full.
func (o *ownBroker) connectForNewWork(ctx context.Context) (*link, error) {
	if err := o.checkDisk(); err != nil {
		return nil, err
	}
	link, err := o.connect(ctx)
	if err != nil || o.embedded() {
		return link, err
	}
	return link, o.storage.check(ctx, link.js)
}

// check asks the server at most once a second. If that does not answer, the last verdict stands.
func (l *storageLimit) check(ctx context.Context, js jetstream.JetStream) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.looked) < time.Second {
		return l.err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	account, err := js.AccountInfo(ctx)
	if l.looked = time.Now(); err != nil {
		return l.err
	}
	l.err = nil
	if limit := account.Limits.MaxStore; limit > 0 && int64(account.Store) > limit/10*9 {
		l.err = wire.Errorf(http.StatusInsufficientStorage,
			"gitfn's own broker is nearly full; let functions catch up, "+
				"retry or drop failed work, or give NATS more room")
	}
	return l.err
}
