package faults

import (
	"encoding/json"
	"slices"
	"time"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/faults/history"
)

// failedKinds gives the kind of work that each kind of trigger brings.
var failedKinds = map[string]string{
	protocol.RouteKind: history.AsyncCall, protocol.QueueKind: history.Delivery, protocol.TimerKind: history.Tick,
}

// awaitAcceptedWork returns once all that was accepted has ended, or time is up.
// It records the list of failed work as it is then, so an entry that a fault has removed is missed.
func (r *run) awaitAcceptedWork() {
	read := func(into any, args ...string) {
		output := r.site.Run(slices.Concat([]string{"failed"}, args, []string{"-o", "json"})...).Want(r.t, 0)
		r.must(json.Unmarshal([]byte(output), into))
	}
	known := map[string]bool{}
	r.await(func() bool {
		var list api.FailedList
		read(&list, "list")
		for _, entry := range list.Failed {
			if known[entry.ID] {
				continue
			}
			known[entry.ID] = true
			listed := history.Listed{Moment: r.moment(), Kind: failedKinds[entry.Kind], ID: entry.ID, Error: entry.Error}
			// Calls and messages go by their bodies here, which also shows that the list has kept those.
			if listed.Kind != history.Tick {
				var detail protocol.FailedDetail
				read(&detail, "show", entry.ID)
				listed.ID = detail.Body
			}
			r.record(func(h *history.History) { h.Failed = append(h.Failed, listed) })
		}
		ended := len(r.snapshot().Unfinished()) == 0
		if !ended {
			time.Sleep(time.Second) // Each look starts a program.
		}
		return ended
	})
}
