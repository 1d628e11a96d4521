package backlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/loop"
)

// errUnsettled says that an earlier try of a write may still be on its way to the disks.
var errUnsettled = errors.New("the servers have not yet agreed on an earlier write")

// failoverErrors and failoverCodes are what a request gets while a stream changes its leader.
var (
	failoverErrors = []error{
		context.DeadlineExceeded, errUnsettled, jetstream.ErrNoStreamResponse,
		nats.ErrNoResponders, nats.ErrReconnectBufExceeded, nats.ErrDisconnected,
	}
	failoverCodes = []jetstream.ErrorCode{
		10008, // The cluster has no leader.
		10158, // A message with this ID is being stored.
		10176, // The start of an atomic write went to the old leader.
	}
)

// AcrossFailover repeats a request while the servers choose new leaders, as they do whenever one
// of them restarts. A request that is under way then gets no answer, so each try has a short time.
// It must be safe to repeat.
func (s *Store) AcrossFailover(ctx context.Context, request func(context.Context) error) error {
	if s.replicas == 1 {
		return request(ctx)
	}
	for timeout := time.Second; ; {
		trying, cancel := context.WithTimeout(ctx, timeout)
		err := request(trying)
		if trying.Err() != nil {
			timeout += time.Second // It may be the disks that are slow.
		}
		cancel()
		if !isFailover(err) || !loop.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

func isFailover(err error) bool {
	if refusal, refused := errors.AsType[*jetstream.APIError](err); refused {
		return slices.Contains(failoverCodes, refusal.ErrorCode)
	}
	return slices.ContainsFunc(failoverErrors, func(target error) bool { return errors.Is(err, target) })
}

// resolveKeyConflict follows a repeated write that found a key taken. It returns nil if an
// earlier try has stored the calls, and errKeyTaken if another write has.
func (b *Backlog) resolveKeyConflict(ctx context.Context, calls []*waiter) error {
	stream, err := b.open(ctx)
	if err != nil {
		return err
	}
	for _, call := range calls {
		if call.key == "" {
			continue
		}
		switch id, err := lookUp(ctx, stream, call.key, call.body); {
		case id == call.id:
			return nil
		case id != "" || errors.Is(err, errOtherBody):
			return errKeyTaken
		case err != nil:
			return err
		}
	}
	return errUnsettled
}
