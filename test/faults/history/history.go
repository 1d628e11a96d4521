// Package history holds what a fault run saw, and judges it by the six rules of
// docs/guarantees.md. It is pure: it knows no clock, process or network.
package history

import (
	"fmt"
	"time"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// History is all that one run saw. Times count from its start, on one clock.
type History struct {
	Seed uint64
	// Commits is in the order of their pushes, and a commit's number is its index.
	Commits   []Commit
	Verdicts  []Verdict
	Rollbacks []Rollback
	Faults    []Fault
	Calls     []Call
	Runs      []Run
	Accepted  []Work
	Failed    []Listed
	Counts    []Count
	Races     []Race
	// Retries holds each timer's `retries`.
	Retries map[string]int
	// Settled says that the faults have stopped, and the run has waited for the accepted work.
	Settled bool
}

// Event is an entry of a History.
type Event interface {
	fmt.Stringer
	end() time.Duration
}

// Moment is the time of an Event that takes none.
type Moment struct{ At time.Duration }

func (m Moment) end() time.Duration { return m.At }

// Span is a stretch of time.
type Span struct{ Began, Ended time.Duration }

func (s Span) end() time.Duration { return s.Ended }

func (s Span) overlaps(other Span) bool { return s.Began <= other.Ended && other.Began <= s.Ended }

func (s Span) String() string { return fmt.Sprintf("%.3f-%.3f", s.Began.Seconds(), s.Ended.Seconds()) }

// Commit is a commit that was pushed.
type Commit struct {
	Moment
	Revision string
	// Flaw says why it must be rejected, if it must.
	Flaw string
	// Code holds, for each function, the number of the commit that last changed it.
	Code map[string]int
}

func (c Commit) String() string {
	return fmt.Sprintf("%.3f push %.7s with the code %v and the flaw %q", c.At.Seconds(), c.Revision, c.Code, c.Flaw)
}

// Verdict is what became of a commit, with no fault in the way and no help.
type Verdict struct {
	Span
	Revision string
	State    v1.State
	Problem  string
}

func (v Verdict) String() string {
	return fmt.Sprintf("%v %.7s is %s %s", v.Span, v.Revision, v.State, v.Problem)
}

// Rollback is a time in which routers may go back: `gitfn rollback`, or a branch that seems rewound.
type Rollback struct{ Span }

// Fault lasts from the blow until what it hit is back.
type Fault struct {
	Span
	Name string
	// Router is the router that it killed, if any.
	Router string
	// Function is the function that it hit: in one Instance, or without one in all.
	Function, Instance string
	// LosesAttempts says that it hit what delivers asynchronous calls, or what records their attempts.
	LosesAttempts bool
}

func (f Fault) String() string {
	return fmt.Sprintf("%v fault: %s (router %q, function %q, instance %q)", f.Span, f.Name, f.Router, f.Function, f.Instance)
}

// Call is a request, as its client saw it.
type Call struct {
	Span
	ID, Router, Function string
	// Pinned says that its route names a commit.
	Pinned bool
	// Status is 0 if no whole answer came.
	Status int
	// Revision is the answer's header, and Code what the function itself said.
	Revision string
	Code     int
	Error    string
}

func (c Call) String() string {
	return fmt.Sprintf("%v call %s through %s: %d from %.7s, code %d %s", c.Span, c.ID, c.Router, c.Status, c.Revision, c.Code, c.Error)
}

// The kinds of a Run that the rules are about.
const (
	Request   = "request"
	Tick      = "tick"
	Delivery  = "message"
	AsyncCall = "async"
)

// Run is a function's own word that it has begun something.
type Run struct {
	Moment
	Kind, ID           string
	Function, Instance string
	Revision           string
	Code               int
	// Timer names the trigger of a Tick.
	Timer string
	// Spoiled says that the function was told to fail or to die.
	Spoiled bool
}

func (r Run) String() string {
	return fmt.Sprintf("%.3f %s %s runs in %s (instance %s, %.7s, code %d, spoiled %t)",
		r.At.Seconds(), r.Kind, r.ID, r.Function, r.Instance, r.Revision, r.Code, r.Spoiled)
}

// Work is a message that the broker has acknowledged, a call that got a 202, or a timer's run.
type Work struct {
	Moment
	// Kind and ID are those of its Runs.
	Kind, ID string
}

func (w Work) String() string {
	return fmt.Sprintf("%.3f %s %s is accepted", w.At.Seconds(), w.Kind, w.ID)
}

// Listed is an entry of the list of failed work, as that was once the faults had stopped.
type Listed struct {
	Moment
	// Kind and ID are those of its Runs.
	Kind, ID string
	Error    string
}

func (l Listed) String() string {
	return fmt.Sprintf("%.3f %s %s is listed as failed: %s", l.At.Seconds(), l.Kind, l.ID, l.Error)
}

// Count is how many of something were left once all was quiet.
type Count struct {
	Moment
	What           string
	Found, Allowed int
}

func (c Count) String() string {
	return fmt.Sprintf("%.3f %d %s are left, and %d may be", c.At.Seconds(), c.Found, c.What, c.Allowed)
}

// Race is a function's pace beside a neighbour that misbehaves. A pace is the calls that
// it answers for each that a bare server answers meanwhile, so a busy machine slows both.
type Race struct {
	Span
	Neighbour string
	// Calm is the pace just before, and Paces has one for each try.
	Calm  float64
	Paces []float64
}

func (r Race) String() string {
	return fmt.Sprintf("%v beside a function that %s, the pace went from %.3f to %.3f", r.Span, r.Neighbour, r.Calm, r.Paces)
}
