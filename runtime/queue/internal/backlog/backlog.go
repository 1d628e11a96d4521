// Package backlog keeps asynchronous calls and failed work in JetStream.
//
// Each function has a work-queue stream of its own, with its own quota. The stream holds:
//
//	calls.BATCH         calls that were accepted together, until all have ended
//	keys.DIGEST         an idempotency key, for a day
//	failed.DIGEST.entry an entry of failed work, and failed.DIGEST.N the rest of its request
//
// JetStream syncs the disk for each message that it stores or deletes. So the calls that arrive
// during one write share the next, as one Batch. How far each of them has come is in one more
// stream, which all functions share.
//
// A Store is safe for concurrent use, and any number of replicas can share a server.
package backlog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/protocol"
)

// These names are on disk.
const (
	streamPrefix  = "gitfn-work-"
	subjectPrefix = "gitfn.work."
	ownerMetadata = "gitfn.dev/owner"

	progressStream = "gitfn-progress"
	progressPrefix = "gitfn.progress."

	callsConsumer = "calls"
	// failedConsumer is never read. The server keeps its count of pending messages, which is
	// that of the entries.
	failedConsumer = "failed"
)

const (
	// AckWait is how soon the Batches of a killed replica come again.
	AckWait = 10 * time.Second
	// day is how long idempotency keys and the states of ended calls are kept.
	day = 24 * time.Hour
	// maxProgress bounds the Batches whose progress is kept, and so the server's memory.
	maxProgress = 200_000
	// digestLength is in hexadecimal digits.
	digestLength = 20
)

// Store is one connection's view of all backlogs.
type Store struct {
	js       jetstream.JetStream
	replicas int
	progress jetstream.Stream
	// listed says that the Store has heard of all streams once.
	listed atomic.Bool

	mu       sync.Mutex
	backlogs map[protocol.Owner]*Backlog
	quotas   map[string]*quota
}

// Open makes the shared stream if it is missing.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Store, error) {
	progress, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: progressStream, Subjects: []string{progressPrefix + ">"}, Replicas: replicas,
		MaxMsgsPerSubject: 1, MaxMsgs: maxProgress, MaxAge: day,
	})
	if err != nil {
		return nil, fmt.Errorf("make the stream %s: %w", progressStream, err)
	}
	return &Store{
		js: js, replicas: replicas, progress: progress,
		backlogs: map[protocol.Owner]*Backlog{}, quotas: map[string]*quota{},
	}, nil
}

// Backlog is one function's stream.
type Backlog struct {
	Owner protocol.Owner

	store *Store
	// id stands for the Owner in the stream's name, and starts the ID of each call.
	id string
	// prefix starts each subject.
	prefix string
	quota  *quota
	writer writer
	// failing lets one entry be written at a time. Each takes a sync, and new calls would wait
	// behind them all.
	failing sync.Mutex
	// keysUntil is the time until which it may hold idempotency keys. It needs the Store's mu.
	keysUntil time.Time

	mu sync.Mutex
	// stream is nil until it is known to exist, with its consumers.
	stream jetstream.Stream
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:digestLength/2])
}

// Of returns an Owner's Backlog. Its stream is made when it is first needed.
func (s *Store) Of(owner protocol.Owner) *Backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.backlogs[owner]; b != nil {
		return b
	}
	b := &Backlog{
		Owner: owner, store: s,
		id: digest(owner.Namespace, owner.Function, owner.Repository, owner.Channel, owner.Preview),
	}
	// The functions of a preview share one quota.
	sharing, limit := b.id, int64(FunctionQuota)
	if owner.Channel != "" {
		sharing, limit = digest(owner.Channel), PreviewQuota
	}
	if s.quotas[sharing] == nil {
		s.quotas[sharing] = &quota{subjects: subjectPrefix + sharing + ".>", limit: limit}
	}
	b.prefix, b.quota = subjectPrefix+sharing+"."+b.id+".", s.quotas[sharing]
	s.backlogs[owner] = b
	return b
}

// Listed is a Backlog that has a stream, and that stream's state.
type Listed struct {
	*Backlog
	State jetstream.StreamState
}

// List returns all Backlogs that have a stream.
func (s *Store) List(ctx context.Context) (all []Listed, err error) {
	streams := s.js.ListStreams(ctx, jetstream.WithStreamListSubject(subjectPrefix+">"))
	for info := range streams.Info() {
		if b := s.ofStream(info); b != nil {
			all = append(all, Listed{b, info.State})
			if info.State.Msgs > 0 {
				b.noteKeys(info.State.LastTime)
			}
		}
	}
	if err = streams.Err(); err == nil {
		s.listed.Store(true)
	}
	return all, err
}

// ofStream returns nil for a stream that is not gitfn's.
func (s *Store) ofStream(info *jetstream.StreamInfo) *Backlog {
	var owner protocol.Owner
	if json.Unmarshal([]byte(info.Config.Metadata[ownerMetadata]), &owner) != nil {
		return nil
	}
	return s.Of(owner)
}

// open returns the stream, which it makes if need be.
func (b *Backlog) open(ctx context.Context) (jetstream.Stream, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stream != nil {
		return b.stream, nil
	}
	owner, _ := json.Marshal(b.Owner) // Strings always encode.
	// It has no limit of its own: JetStream would reserve that much of the disk for each function.
	config := jetstream.StreamConfig{
		Name: streamPrefix + b.id, Subjects: []string{b.prefix + ">"}, Replicas: b.store.replicas,
		Retention: jetstream.WorkQueuePolicy, Metadata: map[string]string{ownerMetadata: string(owner)},
		AllowMsgTTL: true, AllowAtomicPublish: true, AllowRollup: true,
	}
	stream, err := b.store.js.Stream(ctx, config.Name)
	outdated := err == nil && stream.CachedInfo().Config.Replicas != config.Replicas
	if outdated || errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = b.store.js.CreateOrUpdateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("open the stream of %s: %w", b.Owner.Key(), err)
	}
	filters := map[string]string{callsConsumer: "calls.*", failedConsumer: "failed.*.entry"}
	for name, filter := range filters {
		if _, err = stream.Consumer(ctx, name); errors.Is(err, jetstream.ErrConsumerNotFound) {
			_, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: name, FilterSubject: b.prefix + filter, AckWait: AckWait, MaxAckPending: -1,
			})
		}
		if err != nil {
			return nil, fmt.Errorf("open the consumer %s of %s: %w", name, b.Owner.Key(), err)
		}
	}
	b.stream = stream
	return stream, nil
}

// invalidateOn forgets the cached stream if err is set, since that may have been deleted. The
// next use opens it again. It returns err.
func (b *Backlog) invalidateOn(err error) error {
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.stream = nil
	}
	return err
}

// Delete removes the stream, with all that is in it.
func (b *Backlog) Delete(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stream = nil
	return b.store.js.DeleteStream(ctx, streamPrefix+b.id)
}

// last returns the newest message of a subject, or nil.
func last(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}
