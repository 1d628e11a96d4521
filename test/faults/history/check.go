package history

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// Rule is one of the six.
type Rule string

// The rules.
const (
	WholeCommits Rule = "whole commits"
	Requests     Rule = "requests"
	Ticks        Rule = "ticks"
	Accepted     Rule = "accepted work"
	Convergence  Rule = "convergence"
	Neighbours   Rule = "neighbours"
)

// leastShare is how much of its calm pace a function must keep. A neighbour's fair part of
// a small machine is half, and the rest allows for noise: what is shared by mistake costs far more.
const leastShare = 0.2

// Violation is a breach of a rule, with the events that show it.
type Violation struct {
	Rule   Rule
	What   string
	Events []Event
}

type checker struct {
	*History
	numbers map[string]int
	found   []Violation
}

// Check returns every breach of a rule.
func Check(h *History) []Violation {
	c := &checker{History: h, numbers: map[string]int{}}
	for number, commit := range h.Commits {
		c.numbers[commit.Revision] = number
	}
	c.origins()
	c.order()
	c.requests()
	c.ticks()
	c.acceptedWork()
	c.convergence()
	for _, race := range h.Races {
		if !race.Fair() {
			c.breach(Neighbours, "a function was slowed beyond its neighbour's share", race)
		}
	}
	return c.found
}

// Fair reports whether any try kept the pace. Noise spoils some tries, and a fault all.
func (r Race) Fair() bool {
	return slices.ContainsFunc(r.Paces, func(pace float64) bool { return pace > 0 && pace >= leastShare*r.Calm })
}

func (c *checker) breach(rule Rule, what string, events ...Event) {
	c.found = append(c.found, Violation{rule, what, events})
}

// origins holds each answer, tick, message and asynchronous call to the code of one good commit.
func (c *checker) origins() {
	judge := func(event Event, revision, function string, code int) {
		number, known := c.numbers[revision]
		switch {
		case !known:
			c.breach(WholeCommits, "an answer names a commit that nobody pushed", event)
		case c.Commits[number].Flaw != "":
			c.breach(WholeCommits, "an answer came from a commit that had to be rejected", c.Commits[number], event)
		case c.Commits[number].Code[function] != code:
			c.breach(WholeCommits, "an answer mixes one commit's route with another's code", c.Commits[number], event)
		}
	}
	for _, call := range c.Calls {
		if call.Status == http.StatusOK && !call.Pinned {
			judge(call, call.Revision, call.Function, call.Code)
		}
	}
	for _, run := range c.Runs {
		if run.Kind == Tick || run.Kind == Delivery || run.Kind == AsyncCall {
			judge(run, run.Revision, run.Function, run.Code)
		}
	}
}

// sighting says that a router had a commit at some moment of a Span.
type sighting struct {
	Span
	number int
	event  Event
}

// order holds each router to commits that only get newer. It looks across functions,
// so it also finds a router that has switched some and not others.
func (c *checker) order() {
	answers := map[string][]sighting{}
	for i, call := range c.Calls {
		if number, known := c.numbers[call.Revision]; known && call.Status == http.StatusOK && !call.Pinned {
			answers[call.Router] = append(answers[call.Router], sighting{call.Span, number, &c.Calls[i]})
		}
	}
	// Live means that every router has the commit.
	var everywhere []sighting
	for _, verdict := range c.Verdicts {
		if verdict.State == v1.Live {
			everywhere = append(everywhere, sighting{verdict.Span, c.numbers[verdict.Revision], verdict})
		}
	}
	for _, later := range answers {
		earlier := slices.Concat(later, everywhere)
		slices.SortFunc(earlier, func(a, b sighting) int { return cmp.Compare(a.Ended, b.Ended) })
		slices.SortFunc(later, func(a, b sighting) int { return cmp.Compare(a.Began, b.Began) })
		// newest[n] is the newest commit that was surely seen after n rollbacks.
		newest := map[int]sighting{}
		for _, s := range later {
			for ; len(earlier) > 0 && earlier[0].Ended < s.Began; earlier = earlier[1:] {
				n := c.rollbacks(func(r Rollback) bool { return r.Ended < earlier[0].Began })
				if earlier[0].number >= newest[n].number {
					newest[n] = earlier[0]
				}
			}
			if seen := newest[c.rollbacks(func(r Rollback) bool { return r.Began <= s.Ended })]; s.number < seen.number {
				c.breach(WholeCommits, "a router went back to an older commit", seen.event, s.event)
			}
		}
	}
}

func (c *checker) rollbacks(counts func(Rollback) bool) (n int) {
	for _, rollback := range c.Rollbacks {
		if counts(rollback) {
			n++
		}
	}
	return n
}

// runsOf groups the runs of a kind by their ID.
func (c *checker) runsOf(kind string) map[string][]Run {
	runs := map[string][]Run{}
	for _, run := range c.Runs {
		if run.Kind == kind {
			runs[run.ID] = append(runs[run.ID], run)
		}
	}
	return runs
}

func (c *checker) requests() {
	runs := c.runsOf(Request)
	for _, call := range c.Calls {
		ran := runs[call.ID]
		switch {
		case len(ran) > 1:
			c.breach(Requests, "a request ran twice", append(events(ran), call)...)
		case call.Status == http.StatusOK && len(ran) == 0:
			c.breach(Requests, "a request was answered, and never ran", call)
		case call.Status != http.StatusOK && !slices.ContainsFunc(c.Faults, func(f Fault) bool { return f.explains(call, ran) }):
			c.breach(Requests, "a request failed, though no fault hit its router or its instance", append(events(ran), call)...)
		}
	}
}

// explains reports whether a fault hit the router or the instance that held a call.
func (f Fault) explains(call Call, ran []Run) bool {
	switch {
	case !f.overlaps(call.Span):
		return false
	case f.Router == call.Router:
		// A router that has no commit yet may say so, but never that a route is missing.
		return call.Status == 0 || call.Status == http.StatusServiceUnavailable && call.Revision == ""
	case f.Function != call.Function:
		return false
	case f.Instance == "":
		return call.Status != http.StatusNotFound
	}
	// A request that has not run can have been in the instance's socket.
	died := call.Status == http.StatusBadGateway || call.Status == http.StatusGatewayTimeout
	return died && (len(ran) == 0 || ran[0].Instance == f.Instance)
}

func (c *checker) ticks() {
	for _, ran := range c.runsOf(Tick) {
		if len(ran) > 1+c.Retries[ran[0].Timer] {
			c.breach(Ticks, "a tick fired twice", events(ran)...)
		}
	}
}

func (c *checker) convergence() {
	for _, verdict := range c.Verdicts {
		switch commit := c.Commits[c.numbers[verdict.Revision]]; {
		case commit.Flaw != "" && verdict.State == v1.Live:
			c.breach(WholeCommits, "a commit that had to be rejected went live", commit, verdict)
		case commit.Flaw != "" && verdict.State != v1.Rejected:
			c.breach(Convergence, "a bad commit got no verdict", commit, verdict)
		case commit.Flaw == "" && verdict.State != v1.Live:
			c.breach(Convergence, "a good commit did not go live", commit, verdict)
		}
	}
	for _, count := range c.Counts {
		if count.Found > count.Allowed {
			c.breach(Convergence, count.What+" have leaked", count)
		}
	}
}

func events(runs []Run) (all []Event) {
	for _, run := range runs {
		all = append(all, run)
	}
	return all
}

// Report words the first few violations of each sort, each with the faults that came last before it.
func Report(h *History, violations []Violation) string {
	const most = 3
	var text strings.Builder
	fmt.Fprintf(&text, "%d violations with seed %d\n", len(violations), h.Seed)
	shown := map[string]int{}
	for _, v := range violations {
		if shown[v.What]++; shown[v.What] > most {
			continue
		}
		fmt.Fprintf(&text, "broken rule %q: %s\n", v.Rule, v.What)
		until := v.Events[len(v.Events)-1].end()
		before := slices.DeleteFunc(slices.Clone(h.Faults), func(f Fault) bool { return f.Began > until })
		for _, fault := range before[max(0, len(before)-2):] {
			fmt.Fprintf(&text, "    after %v\n", fault)
		}
		for _, event := range v.Events {
			fmt.Fprintf(&text, "    %v\n", event)
		}
	}
	return text.String()
}
