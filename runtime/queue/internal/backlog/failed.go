package backlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/protocol"
)

// An entry holds the start of its work, which for most is all of it. The rest goes into
// parts, so that lists stay quick, and so that work of any size fits the server's messages.
const (
	headBytes = 8 << 10
	partBytes = 512 << 10
)

// maxPage bounds how many entries are read ahead.
const maxPage = 1024

// Entry is one piece of failed work.
type Entry struct {
	protocol.FailedWork
	backlog  *Backlog
	sequence uint64
	stored   storedEntry
}

type storedEntry struct {
	Failed protocol.FailedWork `json:"failed"`
	Head   []byte              `json:"head"`
	Parts  int                 `json:"parts"`
}

func (b *Backlog) failedSubject(id, part string) string {
	return b.prefix + "failed." + digest(id) + "." + part
}

// Fail stores failed work, in place of any that has its ID. Only with isNew does it check the
// quota. Other work comes from this Backlog, and frees as much in a moment.
func (b *Backlog) Fail(ctx context.Context, failure protocol.Failure, isNew bool) error {
	if _, err := b.open(ctx); err != nil {
		return err
	}
	work := failure.Work
	encoded := protocol.Encode(work)
	if isNew {
		if err := b.reserve(ctx, len(encoded)+messageCost); err != nil {
			return err
		}
	}
	b.failing.Lock()
	defer b.failing.Unlock()
	put := func(part string, data []byte) error {
		_, err := b.store.js.PublishMsg(ctx, &nats.Msg{
			Subject: b.failedSubject(work.ID, part), Data: data,
			Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}},
		})
		return b.invalidateOn(err)
	}
	entry := storedEntry{Head: encoded[:min(len(encoded), headBytes)], Failed: protocol.FailedWork{
		ID: work.ID, Owner: b.Owner, Kind: work.Kind, Trigger: work.Trigger,
		Attempts: failure.Attempts, Status: failure.Status, Error: failure.Error, Time: time.Now().UTC(),
	}}
	for part := range slices.Chunk(encoded[len(entry.Head):], partBytes) {
		if err := put(strconv.Itoa(entry.Parts), part); err != nil {
			return err
		}
		entry.Parts++
	}
	return put("entry", protocol.Encode(entry))
}

// CountFailed counts the entries.
func (b *Backlog) CountFailed(ctx context.Context) (int, error) {
	stream, err := b.open(ctx)
	if err != nil {
		return 0, err
	}
	consumer, err := stream.Consumer(ctx, failedConsumer)
	if err != nil {
		return 0, b.invalidateOn(err)
	}
	return int(consumer.CachedInfo().NumPending), nil
}

// Failed returns the entry that has an ID, or nil.
func (b *Backlog) Failed(ctx context.Context, id string) (*Entry, error) {
	stream, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	msg, err := last(ctx, stream, b.failedSubject(id, "entry"))
	if msg == nil {
		return nil, b.invalidateOn(err)
	}
	return b.entry(msg)
}

// AllFailed yields the entries that there were when the Backlog was listed, oldest first. So
// work that is retried meanwhile, and fails again, is not met twice. An id, unless it is empty,
// picks one.
func (b Listed) AllFailed(ctx context.Context, id string) iter.Seq2[*Entry, error] {
	subject := b.prefix + "failed.*.entry"
	if id != "" {
		subject = b.failedSubject(id, "entry")
	}
	return func(yield func(*Entry, error) bool) {
		// Read a page at a time, because callers delete each entry. After a delete the search
		// would start at the stream's first message, which makes the server scan all subjects.
		for next, size := uint64(1), 8; ; size = min(2*size, maxPage) {
			page, err := b.page(ctx, subject, next, size)
			if err != nil {
				yield(nil, b.invalidateOn(err))
				return
			}
			for _, msg := range page {
				if !yield(b.entry(msg)) {
					return
				}
				next = msg.Sequence + 1
			}
			if len(page) < size {
				return
			}
		}
	}
}

// page returns up to size messages of a subject, from a sequence number on.
func (b Listed) page(
	ctx context.Context, subject string, from uint64, size int,
) (page []*jetstream.RawStreamMsg, _ error) {
	stream, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	for len(page) < size {
		msg, err := stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Sequence > b.State.LastSeq {
			break
		} else if err != nil {
			return nil, err
		}
		page, from = append(page, msg), msg.Sequence+1
	}
	return page, nil
}

func (b *Backlog) entry(msg *jetstream.RawStreamMsg) (*Entry, error) {
	e := &Entry{backlog: b, sequence: msg.Sequence}
	if err := protocol.Decode(msg.Data, &e.stored); err != nil {
		return nil, fmt.Errorf("read failed work of %s: %w", b.Owner.Key(), err)
	}
	e.FailedWork = e.stored.Failed
	e.Time = e.Time.UTC().Round(time.Microsecond)
	return e, nil
}

// Work reads the whole of what has failed.
func (e *Entry) Work(ctx context.Context) (work protocol.Work, err error) {
	stream, err := e.backlog.open(ctx)
	if err != nil {
		return work, err
	}
	encoded := slices.Clone(e.stored.Head)
	for i := range e.stored.Parts {
		part, err := stream.GetLastMsgForSubject(ctx, e.backlog.failedSubject(e.ID, strconv.Itoa(i)))
		if err != nil {
			return work, fmt.Errorf("read the request of %s: %w", e.ID, err)
		}
		encoded = append(encoded, part.Data...)
	}
	return work, protocol.Decode(encoded, &work)
}

// Retry puts the work back among the calls, with all its retries, and then drops the entry.
// It ignores the quota, so that a full Backlog can be emptied.
func (e *Entry) Retry(ctx context.Context) error {
	work, err := e.Work(ctx)
	if err != nil {
		return err
	}
	b, batch := e.backlog, digest(e.ID)
	// The message's ID makes two retries at once into one.
	once := jetstream.WithMsgID(fmt.Sprint(batch, "-", e.sequence))
	_, err = b.store.js.Publish(ctx, b.prefix+"calls."+batch, protocol.Encode([]protocol.Work{work}), once)
	if errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%s is too large to go back into gitfn's own broker; "+
			"`gitfn failed show %[1]s` has its body, to send again yourself", e.ID)
	} else if err != nil {
		return b.invalidateOn(err)
	}
	return e.Drop(ctx)
}

// Drop deletes the entry, but not one that the same work has made since.
func (e *Entry) Drop(ctx context.Context) error {
	stream, err := e.backlog.open(ctx)
	if err != nil {
		return err
	}
	purge := func(part string, before uint64) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(e.backlog.failedSubject(e.ID, part)),
			jetstream.WithPurgeSequence(before))
	}
	if e.stored.Parts > 0 {
		if err := purge("*", e.sequence); err != nil {
			return err
		}
	}
	// If a wildcard took the entry alone, the server would not lower the count that CountFailed
	// reads.
	return purge("entry", e.sequence+1)
}
