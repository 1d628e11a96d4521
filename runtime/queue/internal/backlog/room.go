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

// The room for calls that wait, failed work and idempotency keys together.
const (
	FunctionRoom = 256 << 20
	PreviewRoom  = 64 << 20
)

const (
	// messageCost is added for each message in the stream. It stands for the server's
	// memory, which many small ones, such as idempotency keys, would otherwise exhaust.
	messageCost = 512
	// Between two looks at the server, a replica counts only its own writes.
	lookEvery = time.Second
	// lookEveryWhenFull is how soon room that was freed is noticed.
	lookEveryWhenFull = 50 * time.Millisecond
)

// room bounds the streams of one function or one preview.
type room struct {
	subjects string
	limit    int64

	mu     sync.Mutex
	used   int64
	looked time.Time
}

func usage(state jetstream.StreamState) int64 { return int64(state.Bytes + messageCost*state.Msgs) }

// reserve takes room for new work. While any is left, work of any size gets in: a
// message that is larger than the whole room would otherwise wait for ever.
func (b *Backlog) reserve(ctx context.Context, bytes int) error {
	r := b.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if age := time.Since(r.looked); age > lookEvery || r.used >= r.limit && age > lookEveryWhenFull {
		used, err := b.measure(ctx)
		if err != nil {
			return fmt.Errorf("measure the stored work of %s: %w", b.Owner.Key(), err)
		}
		r.used, r.looked = used, time.Now()
	}
	if r.used < r.limit {
		r.used += int64(bytes)
		return nil
	}
	whose := "the function " + b.Owner.Function
	if b.Owner.Channel != "" {
		whose = "the preview " + b.Owner.Preview
	}
	return wire.Errorf(http.StatusInsufficientStorage,
		"%s is at its limit of %d MiB of waiting calls and failed work; let it catch up, or see `gitfn failed list`", whose, r.limit>>20)
}

func (b *Backlog) measure(ctx context.Context) (used int64, err error) {
	if b.Owner.Channel == "" {
		stream, err := b.store.js.Stream(ctx, streamPrefix+b.id)
		if err != nil {
			return 0, b.doubt(err)
		}
		return usage(stream.CachedInfo().State), nil
	}
	streams := b.store.js.ListStreams(ctx, jetstream.WithStreamListSubject(b.room.subjects))
	for info := range streams.Info() {
		used += usage(info.State)
	}
	return used, streams.Err()
}

// Full returns those of the Backlogs that refuse new work.
func Full(all []Listed) map[*Backlog]bool {
	used := map[*room]int64{}
	for _, b := range all {
		used[b.room] += usage(b.State)
	}
	full := map[*Backlog]bool{}
	for _, b := range all {
		if used[b.room] >= b.room.limit {
			full[b.Backlog] = true
		}
	}
	return full
}
