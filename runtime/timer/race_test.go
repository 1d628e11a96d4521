package timer_test

import (
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestReplicasRaceForEachTickOnARealServer(t *testing.T) {
	w := newRig(t, apiserver.Start(t).Client)
	replicas := []*replica{w.begin(spec{Cron: "* * * * * *", ConcurrencyPolicy: v1.Allow}), w.start(), w.start(), w.start()}
	ticks := func() map[string]int {
		calls := map[string]int{}
		for _, c := range w.received() {
			calls[c.Header.Get(protocol.RequestIDHeader)]++
		}
		return calls
	}
	poll.Until(t, "four ticks have fired, and the status shows one", func() bool {
		status := w.status()
		return len(ticks()) >= 4 && status.NextRun != nil && status.LastRun != nil && ticks()[status.LastRun.ID] > 0
	})
	for _, r := range replicas {
		r.stop()
	}
	for id, calls := range ticks() {
		if calls != 1 {
			t.Errorf("tick %s fired %d times", id, calls)
		}
	}
	w.wantLeases(1)
}
