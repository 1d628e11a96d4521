package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/specs/client"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

// recorder keeps the history. It is safe for concurrent use.
type recorder struct {
	t     *testing.T
	start time.Time

	mu      sync.Mutex
	history history.History
}

func (r *recorder) now() time.Duration     { return time.Since(r.start) }
func (r *recorder) moment() history.Moment { return history.Moment{At: r.now()} }

func (r *recorder) record(use func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(&r.history)
}

// snapshot shares the events, which are only ever added to.
func (r *recorder) snapshot() *history.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return new(r.history)
}

// run is one fault run, on either backend. Only the test's goroutine plays rounds.
type run struct {
	*recorder
	random  *rand.Rand
	witness *witness
	repo    *gitserver.Repo
	git     *liar
	commits []history.Commit
	code    map[string]int
	// played counts the rounds with a fault, by its name.
	played map[string]int

	// The backend sets these. broker is a line of the queue trigger's spec, and
	// watch ends the test if gitfn has ended by itself.
	site    *harness.Site
	routers atomic.Pointer[[]router]
	broker  string
	publish func(body string) error
	watch   func()
	log     func() string

	api         *client.Client
	sent        atomic.Int64
	cold        sync.WaitGroup
	stopClients func()
}

func newRun(t *testing.T) *run {
	chosen := cmp.Or(*seed, rand.Uint64N(1e9)+1)
	t.Logf("seed %d", chosen)
	r := &run{
		recorder: &recorder{t: t, start: time.Now(), history: history.History{Seed: chosen, Retries: retries}},
		random:   rand.New(rand.NewPCG(chosen, 0)), repo: gitserver.New(t), code: map[string]int{}, played: map[string]int{},
		watch: func() {}, log: func() string { return "" },
	}
	r.witness, r.git = newWitness(r.recorder), newLiar(t, r.repo)
	return r
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) pushFirst() {
	r.commit(change{functions: []string{"b", "built", "rogue"}})
	r.repo.Git("tag", "first")
	r.repo.Git("push", "--quiet", "origin", "HEAD", "first")
}

// begin starts the clients, and returns once each kind of work has got through.
func (r *run) begin() {
	var err error
	r.api, err = client.New(r.site.RESTConfig())
	r.must(err)
	r.awaitVerdict(0)
	r.stopClients = r.startClients()
	for _, kind := range []string{history.Tick, history.Delivery, history.AsyncCall} {
		r.require("b has had its first "+kind, func() bool { return r.witness.count("b", kind) > 0 })
	}
}

// await reports whether done has come true in time.
func (r *run) await(done func() bool) bool {
	for deadline, pause := time.Now().Add(*patience), time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if r.watch(); time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func (r *run) require(what string, done func() bool) {
	r.t.Helper()
	if !r.await(done) {
		r.t.Fatalf("gave up waiting until %s", what)
	}
}

func receive[T any](r *run, what string, from <-chan T) (value T) {
	r.t.Helper()
	r.require(what, func() bool {
		select {
		case value = <-from:
			return true
		case <-time.After(time.Second):
			return false
		}
	})
	return value
}

// dwell lets the clients see a state of things.
func (r *run) dwell() {
	until := r.witness.count("a", history.Request) + 10
	r.require("the clients get answers", func() bool { return r.witness.count("a", history.Request) >= until })
}

// status reads the Repository. Unlike `gitfn wait`, that gives gitfn no nudge.
func (r *run) status() v1.RepositoryStatus {
	repository, err := r.api.Repositories(r.site.Namespace).Get(r.t.Context(), "main", metav1.GetOptions{})
	if err != nil {
		return v1.RepositoryStatus{Problems: []v1.Problem{{Message: err.Error()}}}
	}
	return repository.Status
}

// awaitVerdict records what becomes of a commit, and ends the run unless that is right.
func (r *run) awaitVerdict(number int) {
	commit, want := r.commits[number], v1.Live
	if commit.Flaw != "" {
		want = v1.Rejected
	}
	verdict := history.Verdict{Revision: commit.Revision}
	right := r.await(func() bool {
		verdict.Began = r.now()
		status := r.status()
		verdict.Ended, verdict.State, verdict.Problem = r.now(), status.State, fmt.Sprint(status.Problems)
		if status.Latest != commit.Revision {
			verdict.State = "unnoticed"
		}
		return verdict.State == want
	})
	r.record(func(h *history.History) { h.Verdicts = append(h.Verdicts, verdict) })
	if !right {
		r.t.FailNow()
	}
}

// round is one commit, and a fault at one moment of its way.
type round struct {
	fault  fault
	moment moment
	// flaw is drawn by lot, unless it is set.
	flaw string
}

func (o round) String() string {
	if o.flaw != "" {
		return "a commit with a bad " + o.flaw
	}
	return o.fault.name + " " + o.moment.name
}

// fault strikes while gitfn is held at a moment, so it must not wait for gitfn. What it
// returns is called once gitfn goes on, and returns when what was hit is back.
type fault struct {
	name   string
	strike func(*history.Fault) (heal func())
}

func (r *run) play(o round) {
	c := change{flaw: o.flaw, functions: slices.Clone(o.moment.changes)}
	lot := r.random.IntN(4 * len(flaws))
	if c.flaw == "" && lot < len(flaws) && lot >= o.moment.passed && flaws[lot] != o.moment.rival {
		c.flaw = flaws[lot]
	}
	if r.random.IntN(2) == 0 {
		c.functions = append(c.functions, "b")
	}
	number := r.commit(c)
	if testing.Verbose() && *soak == 0 {
		r.t.Logf("%.1f commit %d %s: %v", r.now().Seconds(), number, c.flaw, o)
	}
	if release := o.moment.reach(number); o.fault.strike == nil {
		release()
	} else {
		r.inject(o, release)
	}
	r.awaitVerdict(number)
	r.dwell()
}

func (r *run) inject(o round, release func()) {
	r.played[o.fault.name]++
	f := history.Fault{Name: o.String(), Span: history.Span{Began: r.now()}}
	defer r.record(func(h *history.History) {
		f.Ended = r.now()
		h.Faults = append(h.Faults, f)
	})
	heal := o.fault.strike(&f)
	release()
	// A cold start needs most of the parts that a warm call can do without.
	r.cold.Go(func() { r.call(r.t.Context(), "built", "") })
	heal()
}

// playAll plays rounds in the seed's order, and ends the run if a rule is broken.
func (r *run) playAll(rounds []round) {
	r.random.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })
	wanted := regexp.MustCompile(*only)
	for _, o := range rounds {
		if wanted.MatchString(o.String()) {
			r.play(o)
		}
	}
	if len(history.Check(r.snapshot())) > 0 {
		r.t.FailNow()
	}
}

// playUntil deals and plays rounds once, and in a soak until that share of its time and faults is done.
func (r *run) playUntil(share float64, deal func() []round) {
	for more := true; more; {
		before := len(r.snapshot().Faults)
		// Its retries take half a minute, and so meet many faults. A run of a few rounds would only wait for them.
		if *only == "" {
			r.require("a call is accepted", func() bool { return r.callLater(doomed) })
		}
		r.playAll(deal())
		faults := len(r.snapshot().Faults)
		// With -only, there may be no fault to play.
		more = faults > before && (r.now().Seconds() < share*soak.Seconds() || float64(faults) < share*float64(*leastFaults))
		if *soak > 0 {
			r.t.Logf("%d faults in %v", faults, r.now().Round(time.Second))
		}
	}
}

// settle stops all load, and waits for the work that was accepted.
func (r *run) settle() {
	r.stopClients()
	r.cold.Wait()
	number := r.commit(change{quiet: true})
	r.repo.Push()
	r.awaitVerdict(number)
	r.callAll()
	r.awaitAcceptedWork()
	r.record(func(h *history.History) { h.Settled = true })
}

// callAll calls each function through each router.
func (r *run) callAll() {
	for _, route := range []string{"a", "b", "built", "pinned"} {
		for range *r.routers.Load() {
			r.call(r.t.Context(), route, "")
		}
	}
}

// census records how many of something are left, once that is few enough or time is up.
func (r *run) census(what string, allowed int, count func() int) {
	found := 0
	r.await(func() bool { found = count(); return found <= allowed })
	left := history.Count{Moment: r.moment(), What: what, Found: found, Allowed: allowed}
	r.t.Log(left)
	r.record(func(h *history.History) { h.Counts = append(h.Counts, left) })
}

// judge must be deferred, so that a run that gets stuck is judged too.
func (r *run) judge() {
	h := r.snapshot()
	accepted := map[string]int{}
	for _, work := range h.Accepted {
		accepted[work.Kind]++
	}
	r.t.Logf("%d faults, %d commits, %d calls, %d ticks, %d messages and %d asynchronous calls, with %d entries of failed work, in %v: %v",
		len(h.Faults), len(h.Commits), len(h.Calls), r.witness.count("b", history.Tick), accepted[history.Delivery], accepted[history.AsyncCall],
		len(h.Failed), r.now().Round(time.Second), r.played)
	if violations := history.Check(h); len(violations) > 0 {
		r.t.Error(history.Report(h, violations))
	}
	if !r.t.Failed() {
		return
	}
	dir, err := os.MkdirTemp(*keep, "gitfn-faults")
	r.must(err)
	encoded, err := json.Marshal(h)
	r.must(err)
	r.must(os.WriteFile(filepath.Join(dir, "history.json"), encoded, 0o600))
	r.must(os.WriteFile(filepath.Join(dir, "log"), []byte(r.log()), 0o600))
	r.t.Logf("the run began at %s; its history and log are in %s; repeat it with -seed %d", r.start.Format(time.TimeOnly), dir, h.Seed)
}
