package queue

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

func (w *rig) fail(owner protocol.Owner, id string, body []byte) error {
	work := protocol.Work{ID: id, Kind: protocol.WatchKind, Trigger: "watch", Request: protocol.Request{Method: http.MethodPost, Path: "/", Body: body}}
	return w.queue.Fail(w.Context(), protocol.Failure{Owner: owner, Work: work, Attempts: 1, Error: "no"})
}

func TestARepositoryReachesOnlyItsOwnFailedWork(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	w.serveHook()
	w.start()
	ours, theirs := hook, hook
	ours.Repository, theirs.Repository = "shop/ours", "shop/theirs"
	w.must(w.fail(theirs, "theirs", nil))
	const entries = 30 // More than one page.
	for i := range entries {
		// The second is what a crash before the acknowledgement leads to.
		w.must(w.fail(ours, fmt.Sprint(i), nil))
		w.must(w.fail(ours, fmt.Sprint(i), nil))
	}
	w.awaitFailed(entries + 1)

	filter := protocol.FailedFilter{Repository: ours.Repository, ID: "theirs"}
	_, showing := w.queue.ShowFailed(t.Context(), filter)
	_, retrying := w.queue.RetryFailed(t.Context(), filter)
	_, dropping := w.queue.DropFailed(t.Context(), filter)
	for _, err := range []error{showing, retrying, dropping} {
		if wire.StatusOf(err) != http.StatusNotFound {
			t.Errorf("another's entry gave %v", err)
		}
	}
	if n, err := w.queue.DropFailed(t.Context(), protocol.FailedFilter{Repository: ours.Repository}); n != entries || err != nil {
		t.Errorf("it dropped %d, with the error %v", n, err)
	}
	if left := w.awaitFailed(1); left[0].Owner != theirs {
		t.Errorf("the list has %+v", left)
	}
}

func TestTheWorkOfAPreviewThatHasGoneNeverReachesProduction(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	w.serveHook()
	w.answer(func(rw http.ResponseWriter, c call) {
		if channel := c.header.Get(protocol.ChannelHeader); channel != "gone" {
			t.Errorf("a call went to the Channel %q", channel)
		}
		undelivered(rw, http.StatusServiceUnavailable)
	})
	w.start()
	call := asyncCall("call", 5)
	call.Owner.Preview, call.Owner.Channel = "try", "gone"
	id := w.accept(w.queue, call)
	if failed := w.awaitFailed(1)[0]; failed.ID != id || failed.Preview != "try" {
		t.Errorf("the list has %+v", failed)
	}
}

func TestFailedWorkFillsItsRoomAndPushesNothingOut(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	w.serveHook()
	w.start()
	preview := hook
	preview.Preview, preview.Channel = "try", "channel"
	// Each is larger than any message that the broker takes.
	body := bytes.Repeat([]byte("0123456789abcdef"), 1<<20)
	for i := range 4 {
		w.must(w.fail(preview, fmt.Sprint(i), body))
	}
	if err := w.fail(preview, "4", nil); wire.StatusOf(err) != http.StatusInsufficientStorage {
		t.Errorf("one more gave %v", err)
	}
	w.must(w.fail(hook, "production", nil))
	if oldest, err := w.queue.ShowFailed(t.Context(), protocol.FailedFilter{ID: "0"}); oldest.Body != string(body) || err != nil {
		t.Errorf("the oldest has %d bytes, and the error %v", len(oldest.Body), err)
	}
	if _, err := w.queue.RetryFailed(t.Context(), protocol.FailedFilter{ID: "0"}); err == nil {
		t.Error("work that no message can hold was retried")
	}
	w.awaitFailed(5)
	_, err := w.queue.DropFailed(t.Context(), protocol.FailedFilter{ID: "0"})
	w.must(err)
	w.until("there is room again", func() bool { return w.fail(preview, "4", nil) == nil })
}
