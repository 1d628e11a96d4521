package history

import (
	"slices"
	"strings"
	"testing"
	"time"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func span(began, ended time.Duration) Span { return Span{began, ended} }

// answer adds a call that has run once and succeeded.
func (h *History) answer(s Span, router, function, revision string, code int) *Call {
	id := string(rune('A' + len(h.Calls)))
	h.Runs = append(h.Runs, Run{Kind: Request, ID: id, Function: function, Instance: "#1", Revision: revision, Code: code})
	h.Calls = append(h.Calls, Call{Span: s, ID: id, Router: router, Function: function, Status: 200, Revision: revision, Code: code})
	return &h.Calls[len(h.Calls)-1]
}

// fail adds a call of a that has run in the instance #1, and failed.
func (h *History) fail(s Span, status int) *Call {
	call := h.answer(s, "r1", "a", "", 0)
	call.Status = status
	return call
}

// accept adds the asynchronous call c1, with an attempt in the instance #1 at each time, and returns those.
func (h *History) accept(times ...time.Duration) []Run {
	h.Accepted = append(h.Accepted, Work{Kind: AsyncCall, ID: "c1"})
	for _, at := range times {
		h.Runs = append(h.Runs, Run{Moment: Moment{at}, Kind: AsyncCall, ID: "c1", Function: "b", Instance: "#1", Revision: "old"})
	}
	return h.Runs[len(h.Runs)-len(times):]
}

// repeatAround adds a fault from 10 s to 11 s, and a call that comes twice.
func repeatAround(f Fault, first, second time.Duration) func(*History) {
	return func(h *History) {
		f.Span = span(10*time.Second, 11*time.Second)
		h.Faults = append(h.Faults, f)
		h.accept(first*time.Second, second*time.Second)
	}
}

func (h *History) list(kind, id string) { h.Failed = append(h.Failed, Listed{Kind: kind, ID: id}) }

// sound returns a history that keeps every rule.
func sound() *History {
	h := &History{
		Seed: 7, Retries: map[string]int{"retried": 1}, Settled: true,
		Commits: []Commit{
			{Revision: "old", Code: map[string]int{"a": 0, "b": 0}},
			{Revision: "bad", Code: map[string]int{"a": 1, "b": 0}, Flaw: "check"},
			{Revision: "new", Code: map[string]int{"a": 2, "b": 0}},
		},
		Verdicts: []Verdict{{Span: span(12, 13), Revision: "bad", State: v1.Rejected}, {Span: span(40, 41), Revision: "new", State: v1.Live}},
		Faults:   []Fault{{Span: span(50, 55), Name: "kill", Router: "r1"}, {Span: span(60, 65), Name: "crash", Function: "a", Instance: "#1"}},
		Runs: []Run{
			{Kind: Tick, ID: "t1", Timer: "once", Function: "b", Revision: "old"},
			{Kind: Tick, ID: "t2", Timer: "retried", Function: "b", Revision: "old"},
			{Kind: Delivery, ID: "m1", Function: "b", Revision: "old"},
			{Kind: "check", Function: "a", Revision: "bad", Code: 1},
		},
		Accepted: []Work{{Kind: Delivery, ID: "m1"}},
		Counts:   []Count{{What: "processes", Found: 3, Allowed: 3}},
		Races:    []Race{{Calm: 0.5, Paces: []float64{0.01, 0.25}}},
	}
	h.answer(span(10, 11), "r1", "a", "old", 0)
	h.answer(span(20, 25), "r1", "a", "new", 2)
	return h
}

func TestEachChangeOfAHistoryBreaksItsRuleOrNone(t *testing.T) {
	const none Rule = ""
	kill := Fault{LosesAttempts: true}
	for name, tc := range map[string]struct {
		change func(*History)
		want   Rule
	}{
		"nothing changes": {func(*History) {}, none},

		"a rejected commit answers":            {func(h *History) { h.answer(span(14, 15), "r1", "a", "bad", 1) }, WholeCommits},
		"a rejected commit gets a tick":        {func(h *History) { h.Runs[0].Revision = "bad" }, WholeCommits},
		"a rejected commit gets a message":     {func(h *History) { h.Runs[2].Revision = "bad" }, WholeCommits},
		"a rejected commit gets a stored call": {func(h *History) { h.accept(1)[0].Revision = "bad" }, WholeCommits},
		"a bad commit goes live":               {func(h *History) { h.Verdicts[0].State = v1.Live }, WholeCommits},
		"an unknown commit answers":            {func(h *History) { h.answer(span(14, 15), "r1", "a", "other", 0) }, WholeCommits},
		"a new route leads to old code":        {func(h *History) { h.answer(span(26, 27), "r1", "a", "new", 0) }, WholeCommits},
		"a router goes back":                   {func(h *History) { h.answer(span(26, 27), "r1", "a", "old", 0) }, WholeCommits},
		"a router switches only one function":  {func(h *History) { h.answer(span(26, 27), "r1", "b", "old", 0) }, WholeCommits},
		"a router is behind a Live commit":     {func(h *History) { h.answer(span(42, 43), "r2", "a", "old", 0) }, WholeCommits},
		"another router takes a moment longer": {func(h *History) { h.answer(span(26, 27), "r2", "a", "old", 0) }, none},
		"an overlapping call gets the old one": {func(h *History) { h.answer(span(24, 27), "r1", "a", "old", 0) }, none},
		"a pin stays on its commit":            {func(h *History) { h.answer(span(26, 27), "r1", "a", "old", 0).Pinned = true }, none},
		"a router goes back in a rollback": {func(h *History) {
			h.Rollbacks = []Rollback{{span(42, 45)}}
			h.answer(span(43, 44), "r1", "a", "new", 2)
			h.answer(span(46, 47), "r1", "a", "old", 0)
		}, none},
		"a router goes back long after a rollback": {func(h *History) {
			h.Rollbacks = []Rollback{{span(1, 2)}}
			h.answer(span(26, 27), "r1", "a", "old", 0)
		}, WholeCommits},

		"a request runs twice":                       {func(h *History) { h.Runs = append(h.Runs, h.Runs[4]) }, Requests},
		"an answer has no run":                       {func(h *History) { h.Runs = h.Runs[:5] }, Requests},
		"a request fails for no reason":              {func(h *History) { h.fail(span(56, 57), 502) }, Requests},
		"a request dies with its router":             {func(h *History) { h.fail(span(49, 51), 0) }, none},
		"a request dies with another router":         {func(h *History) { h.fail(span(49, 51), 0).Router = "r2" }, Requests},
		"a router that starts says so":               {func(h *History) { h.fail(span(53, 54), 503) }, none},
		"a router that starts denies a route":        {func(h *History) { h.fail(span(53, 54), 404) }, Requests},
		"a function cannot start after the kill":     {func(h *History) { h.fail(span(53, 54), 503).Revision = "new" }, Requests},
		"a request dies with its instance":           {func(h *History) { h.fail(span(61, 62), 502) }, none},
		"a request dies with another instance":       {func(h *History) { h.fail(span(61, 62), 502); h.Runs[6].Instance = "#2" }, Requests},
		"a request dies with another function":       {func(h *History) { h.fail(span(61, 62), 502).Function = "b" }, Requests},
		"a request is refused when an instance dies": {func(h *History) { h.fail(span(61, 62), 503) }, Requests},
		"a request that dies is run again":           {func(h *History) { h.fail(span(61, 62), 502); h.Runs = append(h.Runs, h.Runs[6]) }, Requests},

		"a tick fires twice":             {func(h *History) { h.Runs = append(h.Runs, h.Runs[0]) }, Ticks},
		"a tick uses its retry":          {func(h *History) { h.Runs = append(h.Runs, h.Runs[1]) }, none},
		"a tick runs beyond its retries": {func(h *History) { h.Runs = append(h.Runs, h.Runs[1], h.Runs[1]) }, Ticks},

		"a run fails, and is forgotten":     {func(h *History) { h.Runs[0].Spoiled = true }, Accepted},
		"a run fails, and is listed":        {func(h *History) { h.Runs[0].Spoiled = true; h.list(Tick, "t1") }, none},
		"a run is cut off before its call":  {func(h *History) { h.list(Tick, "t3") }, none},
		"a message comes again":             {func(h *History) { h.Runs = append(h.Runs, h.Runs[2]) }, none},
		"a message never comes":             {func(h *History) { h.Accepted = append(h.Accepted, Work{ID: "m2"}) }, Accepted},
		"a message fails, and is forgotten": {func(h *History) { h.Runs[2].Spoiled = true }, Accepted},
		"a message fails, and is listed":    {func(h *History) { h.Runs[2].Spoiled = true; h.list(Delivery, "m1") }, none},
		"a message is listed for no reason": {func(h *History) { h.list(Delivery, "m1") }, Accepted},
		"a message is still on its way":     {func(h *History) { h.Runs[2].Spoiled, h.Settled = true, false }, none},
		"a call comes once":                 {func(h *History) { h.accept(1) }, none},
		"a call never comes":                {func(h *History) { h.accept() }, Accepted},
		"a call is listed with no attempt":  {func(h *History) { h.accept(); h.list(AsyncCall, "c1") }, Accepted},
		"a call fails, and is forgotten":    {func(h *History) { h.accept(1)[0].Spoiled = true }, Accepted},
		"a call fails, and is retried":      {func(h *History) { h.accept(1, 2)[0].Spoiled = true }, none},
		"a call comes after its retry":      {func(h *History) { h.accept(1, 2, 3)[0].Spoiled = true }, Accepted},

		"a call comes again after a kill":        {repeatAround(kill, 9, 12), none},
		"a call comes again after a late kill":   {repeatAround(kill, 7, 12), Accepted},
		"a call comes twice before a kill":       {repeatAround(kill, 9, 9), Accepted},
		"a call comes twice after a kill":        {repeatAround(kill, 12, 13), Accepted},
		"a call comes again after another fault": {repeatAround(Fault{}, 9, 12), Accepted},
		"a call's instance dies":                 {repeatAround(Fault{Instance: "#1"}, 9, 12), none},
		"another instance dies beside a call":    {repeatAround(Fault{Instance: "#2"}, 9, 12), Accepted},

		"a good commit stays Pending": {func(h *History) { h.Verdicts[1].State = v1.Pending }, Convergence},
		"a good commit is rejected":   {func(h *History) { h.Verdicts[1].State = v1.Rejected }, Convergence},
		"a bad commit stays Pending":  {func(h *History) { h.Verdicts[0].State = v1.Pending }, Convergence},
		"a process is left":           {func(h *History) { h.Counts[0].Found++ }, Convergence},

		"a neighbour slows every try": {func(h *History) { h.Races[0].Paces[1] = 0.09 }, Neighbours},
		"nothing is answered at all":  {func(h *History) { h.Races[0] = Race{Paces: []float64{0}} }, Neighbours},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			tc.change(h)
			violations := Check(h)
			broken := []Rule{none}
			if len(violations) > 0 {
				broken = nil
			}
			for _, v := range violations {
				broken = append(broken, v.Rule)
			}
			if !slices.Equal(slices.Compact(broken), []Rule{tc.want}) {
				t.Errorf("want the broken rule %q, and got %s", tc.want, Report(h, violations))
			}
		})
	}
}

func TestAReportHasTheSeedTheFaultAndTheEvents(t *testing.T) {
	h := sound()
	h.answer(span(56, 57), "r1", "b", "old", 0)
	report := Report(h, Check(h))
	for _, want := range []string{"seed 7", "went back", "fault: kill", "new is Live", "call C through r1: 200 from old"} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
	if strings.Contains(report, "crash") {
		t.Errorf("the report blames a later fault:\n%s", report)
	}
}
