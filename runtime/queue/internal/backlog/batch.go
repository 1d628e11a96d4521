package backlog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/trigger"
)

// A call's ID says where the call is: its Backlog, its Batch, and its place there.
const (
	batchLength = 14
	idLength    = digestLength + batchLength + 2
)

func (b *Backlog) callID(batch string, place int) string {
	return fmt.Sprintf("%s%s%02x", b.id, batch, place)
}

// Batch is calls that were stored together. It comes again until it is acknowledged.
type Batch struct {
	jetstream.Msg
	Calls []protocol.Work
	// Progress has an item for each call, as it was last saved.
	Progress []trigger.Progress

	backlog  *Backlog
	name     string
	sequence uint64
}

// progress is what is stored about a Batch's calls.
type progress struct {
	// Sequence tells the Batches of work that was retried several times apart, as they share a
	// name.
	Sequence uint64             `json:"sequence"`
	Calls    []trigger.Progress `json:"calls"`
}

func (b *Backlog) progressSubject(batch string) string { return progressPrefix + b.id + "." + batch }

// readProgress returns the zero progress if there is none.
func (b *Backlog) readProgress(ctx context.Context, batch string) (p progress, err error) {
	msg, err := last(ctx, b.store.progress, b.progressSubject(batch))
	if msg != nil {
		err = protocol.Decode(msg.Data, &p)
	}
	return p, err
}

// Reader takes Batches from a Backlog. It is for one goroutine.
type Reader struct {
	backlog  *Backlog
	consumer jetstream.Consumer
}

// Read returns a Reader. With restart, Batches that were handed out come again at once
// and not after AckWait, which is right only if nobody else can hold any.
func (b *Backlog) Read(ctx context.Context, restart bool) (*Reader, error) {
	stream, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	consumer, err := stream.Consumer(ctx, callsConsumer)
	if err == nil && restart && consumer.CachedInfo().NumAckPending > 0 {
		// A work queue has no position to lose: what is acknowledged is gone.
		if err = stream.DeleteConsumer(ctx, callsConsumer); err == nil {
			consumer, err = stream.CreateConsumer(ctx, consumer.CachedInfo().Config)
		}
	}
	return &Reader{b, consumer}, b.invalidateOn(err)
}

// Next returns the next Batch, or nil if none has come within wait.
func (r *Reader) Next(ctx context.Context, wait time.Duration) (*Batch, error) {
	pulling, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	pulled, err := r.consumer.Fetch(1, jetstream.FetchContext(pulling))
	if err != nil {
		return nil, r.backlog.invalidateOn(err)
	}
	msg := <-pulled.Messages()
	if msg == nil {
		if err := pulled.Error(); pulling.Err() == nil {
			return nil, r.backlog.invalidateOn(err)
		}
		return nil, nil
	}
	reading, cancel := context.WithTimeout(ctx, writeTime)
	defer cancel()
	batch, err := r.backlog.unpack(reading, msg)
	if ctx.Err() != nil {
		_ = msg.Nak() // Otherwise it comes again after AckWait.
		return nil, ctx.Err()
	}
	return batch, err
}

func (b *Backlog) unpack(ctx context.Context, msg jetstream.Msg) (*Batch, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return nil, err
	}
	batch := &Batch{
		Msg: msg, backlog: b, name: strings.TrimPrefix(msg.Subject(), b.prefix+"calls."),
		sequence: meta.Sequence.Stream,
	}
	if err := protocol.Decode(msg.Data(), &batch.Calls); err != nil {
		return nil, fmt.Errorf("read the message %d of the stream %s: %w",
			meta.Sequence.Stream, meta.Stream, err)
	}
	for i := range batch.Calls {
		if batch.Calls[i].ID == "" { // Work that is retried has kept its own.
			batch.Calls[i].ID = b.callID(batch.name, i)
		}
	}
	saved, err := b.readProgress(ctx, batch.name)
	if err != nil {
		return nil, fmt.Errorf("read the progress of calls: %w", err)
	}
	batch.Progress = make([]trigger.Progress, len(batch.Calls))
	if saved.Sequence == batch.sequence {
		copy(batch.Progress, saved.Calls)
	}
	return batch, nil
}

// Save stores how far each call has come.
func (b *Batch) Save(ctx context.Context, calls []trigger.Progress) error {
	_, err := b.backlog.store.js.Publish(
		ctx, b.backlog.progressSubject(b.name), protocol.Encode(progress{b.sequence, calls}))
	return err
}
