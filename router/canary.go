package router

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sort"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
)

// canary shares one Channel's requests between its live commit and its candidate.
type canary struct {
	name string
	*live.Channel
	// Both tables hold the routes of both commits. They differ in which commit wins when both
	// have a route. A route that only one commit has therefore answers every request.
	liveFirst, candidateFirst publicRoutes
	tally                     *tally
}

// addCanary must run after production's routes are added, since those keep their hosts.
func (t *table) addCanary(name string, previous *table) {
	c := &canary{name: name, Channel: t.state.Channels[name], tally: &tally{}}
	serving := t.bindings(c.Live)
	// Leave out the candidate's routes on a host that another tenant has taken since the commit
	// was planned. The flip will refuse them too.
	coming := slices.DeleteFunc(slices.Clone(t.bindings(c.Candidate)), func(b *binding) bool {
		holders := t.hosts[b.route.HostName()]
		_, own := t.state.Grants.Host(c.Repository.Namespace, b.route.HostName())
		return holders != nil && !own && !holders[b.trigger.Namespace] && !holders[c.Repository.Namespace]
	})
	c.liveFirst.add(slices.Concat(serving, coming))
	c.candidateFirst.add(slices.Concat(coming, serving))

	// Keep the counters from step to step, so that a request which outlasts its step counts in
	// the next. Otherwise the slowest requests would never count.
	if before := previous.canary(name); before != nil && before.Candidate == c.Candidate {
		c.tally = before.tally
	}
	c.tally.begin(c.Sequence)
	t.canaries = append(t.canaries, c)
}

// canary returns a Channel's canary, or nil.
func (t *table) canary(name string) *canary {
	for _, c := range t.canaries {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (c *canary) has(group *live.Group) bool { return group == c.Live || group == c.Candidate }

// draw picks at random, by the canary's weight, which commit is preferred for one request.
func (c *canary) draw() *publicRoutes {
	if rand.IntN(100) < c.CanaryWeight {
		return &c.candidateFirst
	}
	return &c.liveFirst
}

// tally counts the answers of both commits. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts protocol.Counts
}

// begin resets the counts when the sequence changes, which is at each step of the canary.
func (t *tally) begin(sequence int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts.Live == nil || t.counts.Sequence != sequence {
		t.counts = protocol.Counts{
			Sequence: sequence, Live: map[string]protocol.Count{}, Canary: map[string]protocol.Count{},
		}
	}
}

func (t *tally) read() protocol.Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return protocol.Counts{
		Sequence: t.counts.Sequence, Live: maps.Clone(t.counts.Live), Canary: maps.Clone(t.counts.Canary),
	}
}

// count records a request's status and latency, if its Channel has a canary.
func (req *request) count(status int) {
	if req.tally == nil || status == statusLeft {
		return
	}
	took, function := time.Since(req.instanceAt), req.function.String()
	bucket := sort.Search(protocol.LatencyBuckets-1, func(i int) bool { return took <= protocol.LatencyBound(i) })

	req.tally.mu.Lock()
	defer req.tally.mu.Unlock()
	side := req.tally.counts.Live
	if req.inCanary {
		side = req.tally.counts.Canary
	}
	count := side[function]
	count.Requests++
	count.Latency[bucket]++
	if status >= http.StatusInternalServerError {
		count.Errors++
	}
	side[function] = count
}

// counts answers GET /counts/CHANNEL. A Channel that the router does not know has the sequence 0.
func (t *table) counts(name string) protocol.Counts {
	if c := t.canary(name); c != nil {
		return c.tally.read()
	}
	if t.reached(name, 0) {
		return protocol.Counts{Sequence: t.state.Channel(name).Sequence}
	}
	return protocol.Counts{}
}
