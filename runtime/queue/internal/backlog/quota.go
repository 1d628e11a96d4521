package backlog

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/wire"
)

// A quota covers waiting calls, failed work and idempotency keys together.
const (
	FunctionQuota = 256 << 20
	PreviewQuota  = 64 << 20
)

const (
	// messageCost is added for each message in the stream. It stands for the server's
	// memory, which many small ones, such as idempotency keys, would otherwise exhaust.
	messageCost = 512
	// measureEvery is how often the server is asked for the size. In between, a replica counts
	// only its own writes.
	measureEvery = time.Second
	// measureEveryWhenFull is how soon space that was freed is noticed.
	measureEveryWhenFull = 50 * time.Millisecond
)

// quota bounds the streams of one function or one preview.
type quota struct {
	subjects string
	limit    int64

	mu       sync.Mutex
	used     int64
	measured time.Time
}

func usage(state jetstream.StreamState) int64 { return int64(state.Bytes + messageCost*state.Msgs) }

// reserve counts new work against the quota. While any of that is left, work of any size is
// accepted: a message that is larger than the whole quota would otherwise wait for ever.
func (b *Backlog) reserve(ctx context.Context, bytes int) error {
	q := b.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if age := time.Since(q.measured); age > measureEvery || q.used >= q.limit && age > measureEveryWhenFull {
		used, err := b.measure(ctx)
		if err != nil {
			return fmt.Errorf("measure the stored work of %s: %w", b.Owner.Key(), err)
		}
		q.used, q.measured = used, time.Now()
	}
	if q.used < q.limit {
		q.used += int64(bytes)
		return nil
	}
	whose := "the function " + b.Owner.Function
	if b.Owner.Channel != "" {
		whose = "the preview " + b.Owner.Preview
	}
	return wire.Errorf(http.StatusInsufficientStorage,
		"%s is at its limit of %d MiB of waiting calls and failed work; "+
			"let it catch up, or see `gitfn failed list`",
		whose, q.limit>>20)
}

func (b *Backlog) measure(ctx context.Context) (used int64, err error) {
	if b.Owner.Channel == "" {
		stream, err := b.store.js.Stream(ctx, streamPrefix+b.id)
		if err != nil {
			return 0, b.invalidateOn(err)
		}
		return usage(stream.CachedInfo().State), nil
	}
	streams := b.store.js.ListStreams(ctx, jetstream.WithStreamListSubject(b.quota.subjects))
	for info := range streams.Info() {
		used += usage(info.State)
	}
	return used, streams.Err()
}

// Full returns those of the Backlogs that refuse new work.
func Full(all []Listed) map[*Backlog]bool {
	used := map[*quota]int64{}
	for _, b := range all {
		used[b.quota] += usage(b.State)
	}
	full := map[*Backlog]bool{}
	for _, b := range all {
		if used[b.quota] >= b.quota.limit {
			full[b.Backlog] = true
		}
	}
	return full
}
