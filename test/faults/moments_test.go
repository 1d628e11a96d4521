package faults

import (
	"slices"
	"time"

	"gitfn.dev/gitfn/test/faults/history"
)

// moment is a point on a commit's way, or in a trigger's call.
type moment struct {
	name string
	// passed is how many of the flaws would have stopped a commit before it.
	passed int
	// rival is a later flaw that may stop a commit before it all the same.
	rival string
	// changes holds the functions that a commit must change to get there.
	changes []string
	// reach returns at the moment, and keeps things there until release. Between them they push the commit.
	reach func(number int) (release func())
}

func (r *run) beforePush() moment {
	return moment{name: "before a push", reach: func(int) func() { return r.repo.Push }}
}

// moments returns those that can be seen from outside gitfn.
func (r *run) moments() []moment {
	within := func(name, order string, matches func(run history.Run, number int) bool) moment {
		return moment{name: name, reach: func(number int) func() {
			caught, release := r.witness.catch(order, func(run history.Run) bool { return matches(run, number) })
			r.repo.Push()
			receive(r, "a function is "+name, caught)
			return release
		}}
	}
	step := func(name, kind, function string) moment {
		m := within(name, "go", func(run history.Run, number int) bool {
			return run.Kind == kind && run.Function == function && run.Code == number
		})
		m.passed, m.changes = slices.Index(flaws, kind), []string{function}
		return m
	}
	// Builds and trials run side by side, and a trial that fails cancels a build that has yet to start.
	building := step("in a build", "build", "built")
	building.rival = "load"
	flipped := within("in the first request after a flip", "go", func(run history.Run, number int) bool {
		return run.Kind == history.Request && run.Code == number
	})
	flipped.passed = len(flaws)
	// The work fails, whatever the fault does. So it has to come again, or be listed as failed.
	stored := func(name, kind string) moment {
		held := within(name, "fail", func(run history.Run, _ int) bool { return run.Kind == kind })
		return moment{name: name, reach: func(number int) func() {
			// NATS saves acknowledgements every 100 ms. A kill before that would undo one that came too early, and hide it.
			defer time.Sleep(300 * time.Millisecond)
			return held.reach(number)
		}}
	}
	return []moment{
		{name: "in a fetch", reach: func(int) func() {
			caught, release := r.git.holdFetch()
			r.repo.Push()
			receive(r, "gitfn fetches", caught)
			return release
		}},
		building, step("in a trial", "load", "a"), step("in a check", "check", "a"), flipped,
		within("in a tick", "fail", func(run history.Run, _ int) bool { return run.Timer == "once" }),
		stored("in a message", history.Delivery), stored("in an asynchronous call", history.AsyncCall),
	}
}

// deal gives each fault a moment by lot.
func (r *run) deal(moments []moment, faults ...fault) (rounds []round) {
	for _, f := range faults {
		rounds = append(rounds, round{fault: f, moment: moments[r.random.IntN(len(moments))]})
	}
	return rounds
}

func (r *run) badCommits() (rounds []round) {
	for _, flaw := range flaws {
		rounds = append(rounds, round{moment: r.beforePush(), flaw: flaw})
	}
	return rounds
}
