package backlog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

const (
	// A Batch has at most so many calls, and more than one only within so many bytes.
	maxBatch      = 256
	maxBatchBytes = 512 << 10
	// writeTime bounds one write.
	writeTime = 10 * time.Second
)

var (
	errKeyTaken  = errors.New("an idempotency key was stored meanwhile")
	errOtherBody = wire.Errorf(http.StatusUnprocessableEntity,
		"this Idempotency-Key was used with another body in the last 24 hours; send the same body, or a new key")
	errTooLarge = wire.Errorf(http.StatusRequestEntityTooLarge,
		"the request with its headers is over the max_payload of gitfn's NATS server")
)

// key is what is stored under an idempotency key.
type key struct {
	ID   string `json:"id"`
	Body []byte `json:"body"`
}

// waiter is a call on its way to the disk.
type waiter struct {
	work []byte
	// key is a subject, or empty. body is then the digest of the request's body.
	key  string
	body []byte

	// done is closed once the rest is set.
	done chan struct{}
	id   string
	err  error
}

// writer holds the calls that wait for the write under way to end.
type writer struct {
	mu      sync.Mutex
	waiting []*waiter
	busy    bool
}

// Accept returns a call's ID once the call is on disk. For a repeat under an idempotency
// key, it returns the ID of the first and stores nothing.
func (b *Backlog) Accept(
	ctx context.Context, work protocol.Work, idempotencyKey string,
) (id string, err error) {
	call := waiter{work: protocol.Encode(work)}
	if idempotencyKey != "" {
		sum := sha256.Sum256(work.Request.Body)
		call.key, call.body = b.prefix+"keys."+digest(idempotencyKey), sum[:]
		b.noteKeys(time.Now())
	}
	for {
		err = b.store.AcrossFailover(ctx, func(ctx context.Context) (err error) {
			id, err = b.admit(ctx, call)
			return err
		})
		if id != "" || err != nil {
			return id, err
		}
		if id, err := b.await(ctx, call); !errors.Is(err, errKeyTaken) {
			return id, err
		}
	}
}

// admit reserves quota for a call, or returns the ID that its idempotency key has already.
func (b *Backlog) admit(ctx context.Context, call waiter) (string, error) {
	stream, err := b.open(ctx)
	if err != nil {
		return "", err
	}
	if call.key != "" {
		if id, err := lookUp(ctx, stream, call.key, call.body); id != "" || errors.Is(err, errOtherBody) {
			return id, err
		} else if err != nil {
			return "", b.invalidateOn(err)
		}
		if id, err := b.lookUpInSiblings(ctx, call); id != "" || err != nil {
			return id, err
		}
	}
	return "", b.reserve(ctx, len(call.work))
}

// lookUp returns the ID that an idempotency key was given, or "".
func lookUp(ctx context.Context, stream jetstream.Stream, subject string, body []byte) (string, error) {
	msg, err := last(ctx, stream, subject)
	if msg == nil {
		return "", err
	}
	var stored key
	if err := protocol.Decode(msg.Data, &stored); err != nil {
		return "", fmt.Errorf("read an idempotency key: %w", err)
	}
	if !slices.Equal(stored.Body, body) {
		return "", errOtherBody
	}
	return stored.ID, nil
}

// await puts a call into the next Batch.
func (b *Backlog) await(ctx context.Context, call waiter) (string, error) {
	call.done = make(chan struct{})
	w := &b.writer
	w.mu.Lock()
	w.waiting = append(w.waiting, &call)
	if !w.busy {
		w.busy = true
		go b.writeAll()
	}
	w.mu.Unlock()
	select {
	case <-call.done:
		return call.id, call.err
	case <-ctx.Done():
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiting = slices.DeleteFunc(w.waiting, func(other *waiter) bool { return other == &call })
		return "", ctx.Err()
	}
}

// next takes the calls of the next Batch. If there are none, the writer is no longer busy.
func (w *writer) next() []*waiter {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, bytes, keys := 0, 0, map[string]bool{}
	for _, call := range w.waiting {
		// A write can have each key only once.
		if bytes += len(call.work); n == maxBatch || n > 0 && bytes > maxBatchBytes || keys[call.key] {
			break
		}
		keys[call.key] = call.key != ""
		n++
	}
	calls := slices.Clone(w.waiting[:n])
	w.waiting, w.busy = slices.Delete(w.waiting, 0, n), n > 0
	return calls
}

func (b *Backlog) writeAll() {
	for calls := b.writer.next(); len(calls) > 0; calls = b.writer.next() {
		ctx, cancel := context.WithTimeout(context.Background(), writeTime)
		err := b.write(ctx, calls)
		cancel()
		for _, call := range calls {
			if call.err = err; err != nil {
				call.id = ""
			}
			close(call.done)
		}
	}
}

// write stores calls and their keys, all or none. A key without its call would have a
// caller's second try answered 202 for nothing, and a call without its key would run twice.
func (b *Backlog) write(ctx context.Context, calls []*waiter) error {
	var random [batchLength / 2]byte
	_, _ = rand.Read(random[:]) // It never fails.
	batch := fmt.Sprintf("%x", random)

	var msgs []*nats.Msg
	works := make([]cbor.RawMessage, len(calls))
	for i, call := range calls {
		call.id, works[i] = b.callID(batch, i), call.work
		if call.key != "" {
			header := nats.Header{
				jetstream.ExpectedLastSubjSeqHeader: {"0"}, jetstream.MsgTTLHeader: {day.String()},
			}
			data := protocol.Encode(key{call.id, call.body})
			msgs = append(msgs, &nats.Msg{Subject: call.key, Data: data, Header: header})
		}
	}
	final := &nats.Msg{
		Subject: b.prefix + "calls." + batch, Data: protocol.Encode(works), Header: nats.Header{},
	}
	if len(msgs) == 0 && b.store.replicas > 1 {
		// With no key to stop it, a repeat would be stored too.
		final.Header.Set(jetstream.MsgIDHeader, batch)
	}
	tries := 0
	return b.store.AcrossFailover(ctx, func(ctx context.Context) error {
		err := b.send(ctx, msgs, final)
		if tries++; tries > 1 && errors.Is(err, errKeyTaken) {
			return b.resolveKeyConflict(ctx, calls)
		}
		return err
	})
}

// send makes one try at storing msgs and final together.
func (b *Backlog) send(ctx context.Context, msgs []*nats.Msg, final *nats.Msg) error {
	if len(msgs) > 0 {
		id := rand.Text()
		for i, msg := range append(msgs, final) {
			msg.Header.Set("Nats-Batch-Id", id)
			msg.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
		final.Header.Set("Nats-Batch-Commit", "1")
	}
	for _, msg := range msgs {
		if err := b.store.js.Conn().PublishMsg(msg); err != nil {
			return err
		}
	}
	_, err := b.store.js.PublishMsg(ctx, final)
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return errTooLarge
	case refused && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence,
		refused && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant:
		return errKeyTaken
	}
	return b.invalidateOn(err)
}
