package backlog

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/trigger"
)

// Status finds an asynchronous call.
func (s *Store) Status(ctx context.Context, id string) (protocol.CallStatus, error) {
	unknown := wire.Errorf(http.StatusNotFound,
		"there is no asynchronous call %.80q; one that has ended is forgotten within 24 hours", id)
	if len(id) != idLength || strings.Trim(id, "0123456789abcdef") != "" {
		return protocol.CallStatus{}, unknown
	}
	stream, err := s.js.Stream(ctx, streamPrefix+id[:digestLength])
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return protocol.CallStatus{}, unknown
	} else if err != nil {
		return protocol.CallStatus{}, err
	}
	b := s.ofStream(stream.CachedInfo())
	if b == nil {
		return protocol.CallStatus{}, unknown
	}
	status := protocol.CallStatus{ID: id, Owner: b.Owner}
	if failed, err := b.Failed(ctx, id); err != nil {
		return status, err
	} else if failed != nil {
		status.State, status.Attempts = protocol.CallFailed, failed.Attempts
		status.Status, status.Error = failed.Status, failed.Error
		return status, nil
	}

	p, err := b.find(ctx, stream, digest(id), 0) // Where a retry has put it.
	if p == nil && err == nil {
		place, _ := strconv.ParseUint(id[idLength-2:], 16, 8) // The digits were checked.
		p, err = b.find(ctx, stream, id[digestLength:idLength-2], int(place))
	}
	if err != nil {
		return status, err
	} else if p == nil {
		return status, unknown
	}
	status.State, status.Attempts = states[p.Phase], p.Attempts
	status.Status, status.Error = p.Status, p.Error
	if p.Phase == trigger.Calling {
		status.Attempts++
	}
	return status, nil
}

var states = map[trigger.Phase]string{
	trigger.Waiting: protocol.CallQueued, trigger.Calling: protocol.CallRunning,
	trigger.GivingUp:  protocol.CallRunning,
	trigger.Succeeded: protocol.CallSucceeded, trigger.Failed: protocol.CallFailed,
}

// find returns the progress of the call at a place in a Batch, or nil if there is no such call.
func (b *Backlog) find(
	ctx context.Context, stream jetstream.Stream, batch string, place int,
) (*trigger.Progress, error) {
	// Read the Batch before its progress. The final progress is saved before the Batch is
	// deleted, so one of the two is always found.
	msg, err := last(ctx, stream, b.prefix+"calls."+batch)
	if err != nil {
		return nil, err
	}
	saved, err := b.readProgress(ctx, batch)
	if err != nil {
		return nil, err
	}
	if msg != nil && msg.Sequence > saved.Sequence {
		var calls []struct{}
		if err := protocol.Decode(msg.Data, &calls); err != nil {
			return nil, err
		}
		saved.Calls = make([]trigger.Progress, len(calls))
	}
	if place >= len(saved.Calls) {
		return nil, nil
	}
	return &saved.Calls[place], nil
}
