package journal

import (
	"fmt"
	"io/fs"
	"slices"
	"time"

	"gitfn.dev/gitfn/reconciler/internal/excerpt"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// The first maxWhole of a commit's problems, and of its warnings, are kept whole and with
// their lines. The rest are cut.
const (
	maxWhole = 10
	cutRunes = 300
)

// Attempt writes the entry of one attempt at a commit. One goroutine uses it. A nil one does nothing.
type Attempt struct {
	journal *Journal
	channel string
	entry   Entry
	// since is when the last step began.
	since time.Time
	// quiet keeps a second look at the live commit from hiding how that went live.
	quiet bool
}

// Begin starts an attempt, from the entry's Began. serves says that its commit is the live one.
func (j *Journal) Begin(channel string, entry Entry, serves bool) *Attempt {
	entry.State, entry.Running = v1.Pending, true
	return &Attempt{journal: j, channel: channel, entry: entry, since: entry.Began, quiet: serves}
}

// Step ends a step and begins the next.
func (a *Attempt) Step(name, detail string) {
	if a == nil {
		return
	}
	a.endStep()
	if a.entry.Steps = append(a.entry.Steps, Step{Name: name, Detail: detail}); !a.quiet {
		a.journal.write(a.channel, a.entry)
	}
}

// Doing says how far the current step has come.
func (a *Attempt) Doing(what string) {
	if a == nil || a.quiet {
		return
	}
	a.entry.Doing = what
	a.journal.write(a.channel, a.entry)
}

func (a *Attempt) endStep() {
	if a.entry.Steps = slices.Clone(a.entry.Steps); len(a.entry.Steps) > 0 {
		now := time.Now()
		a.entry.Steps[len(a.entry.Steps)-1].Millis, a.since = float64(now.Sub(a.since).Microseconds())/1000, now
	}
}

// Outcome is how an attempt ended.
type Outcome struct {
	State              v1.State
	Problems, Warnings []v1.Problem
	// Changes is empty unless the commit has just gone live.
	Changes string
	// Tree has the commit's files. It can be nil.
	Tree fs.FS
}

// End ends the attempt, unless it has ended.
func (a *Attempt) End(o Outcome) {
	if a == nil || !a.entry.Running {
		return
	}
	a.endStep()
	a.entry.State, a.entry.Running, a.entry.Changes = o.State, false, o.Changes
	if a.quiet && (o.State == Abandoned || o.State == v1.Live && o.Changes == "" && !a.journal.blames(a.channel, a.entry.Revision)) {
		return
	}
	reader := excerpt.NewReader(o.Tree)
	withLines := func(problems []v1.Problem) (shown []Problem) {
		for i, problem := range problems {
			if shown = append(shown, Problem{Problem: problem}); i >= maxWhole {
				shown[i].Message = fmt.Sprintf("%.*s", cutRunes, problem.Message)
			} else if o.Tree != nil {
				shown[i].Excerpts = reader.For(problem)
			}
		}
		return shown
	}
	a.entry.Problems, a.entry.Warnings = withLines(o.Problems), withLines(o.Warnings)
	a.journal.write(a.channel, a.entry)
}

// blames reports whether a Channel's newest entry says that a commit is not live.
func (j *Journal) blames(channel, revision string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.book(channel).entries
	return len(entries) > 0 && entries[0].Revision == revision && entries[0].State != v1.Live
}
