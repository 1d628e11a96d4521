package queue

import (
	"context"
	"errors"
	"time"

	"gitfn.dev/gitfn/internal/loop"
)

// unusedFor is how long the empty stream of a removed function stays after its last write.
const unusedFor = 24 * time.Hour

// sweep looks over gitfn's own broker until ctx ends.
func (q *queue) sweep(ctx context.Context) {
	var failing bool
	for more := true; more; more = loop.Sleep(ctx, checkInterval) {
		if !q.own.inUse() {
			continue
		}
		sweeping, cancel := context.WithTimeout(ctx, brokerTimeout)
		link, err := q.own.connect(sweeping)
		if err == nil {
			err = errors.Join(q.sweepBacklogs(sweeping, link), q.own.sweepTopics(sweeping, link))
		}
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			q.log.Warn("stored work cannot be looked after, and gitfn will keep trying", "error", err)
		}
		failing = err != nil
	}
}

// sweepBacklogs finds the calls that another process has accepted, and deletes empty streams
// that are of no more use.
func (q *queue) sweepBacklogs(ctx context.Context, link *link) error {
	state := q.own.state.Load()
	all, err := link.work.List(ctx)
	for _, b := range all {
		if b.State.Msgs > 0 {
			q.callers.wake(b.Owner)
			continue
		}
		removed := state != nil && !state.Incomplete() && !state.Reachable(b.Owner.Key())
		if removed && b.State.LastSeq > 0 && time.Since(b.State.LastTime) > unusedFor {
			err = errors.Join(err, b.Delete(ctx))
		}
	}
	return err
}

// sweepTopics drops old messages, and the topics of previews that have gone.
func (o *ownBroker) sweepTopics(ctx context.Context, link *link) (err error) {
	state := o.state.Load()
	if state == nil || state.Incomplete() {
		return nil
	}
	streams := link.js.ListStreams(ctx)
	for info := range streams.Info() {
		t := o.topicsOf(info.Config.Metadata[namespaceMetadata], info.Config.Metadata[previewMetadata])
		// A new preview may be known to another replica before this one.
		quiet := min(time.Since(info.Created), time.Since(info.State.LastTime))
		switch {
		case t.stream != info.Config.Name: // It holds no topics of gitfn's.
		case t.preview != "" && state.Previews[t.preview] == nil && quiet > time.Minute:
			err = errors.Join(err, link.js.DeleteStream(ctx, t.stream))
		case info.State.Msgs > 0 && time.Since(info.State.FirstTime) > o.maxAge:
			stream, failed := link.js.Stream(ctx, t.stream)
			if failed == nil {
				failed = o.dropExpired(ctx, stream, t)
			}
			err = errors.Join(err, failed)
		}
	}
	return errors.Join(err, streams.Err())
}
