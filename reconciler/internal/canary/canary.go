// Package canary compares a commit that has a part of the traffic with the live one, by
// the routers' counts. It does no I/O.
//
// Each function is held against itself in the live commit, so busy ones cannot
// hide a broken one, and an outage that hits both commits blames neither. A step
// passes if nothing looks worse, and fails if something is worse beyond chance.
// In between, it waits for more requests.
package canary

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// deviations is how far a share must be from what is allowed for chance to be ruled out.
	deviations = 2
	// fewestBad is how many bad answers it takes to fail.
	fewestBad = 3
	// fewestAlone is how many requests a function needs to fail while the live one has had none.
	fewestAlone = 10
	// slowShare is the share of requests above the 95th percentile.
	slowShare = 0.05
)

// Counts is keyed by a function's NAMESPACE/NAME.
type Counts map[string]protocol.Count

// Add adds more to c.
func (c Counts) Add(more Counts) {
	for function, count := range more {
		sum := c[function]
		sum.Requests, sum.Errors = sum.Requests+count.Requests, sum.Errors+count.Errors
		for i, n := range count.Latency {
			sum.Latency[i] += n
		}
		c[function] = sum
	}
}

// Verdict is on one step. It has passed if Message is empty.
type Verdict struct {
	// Failed is the function that fails the commit, if one does.
	Failed string
	// Message says how, or else what the step waits for.
	Message string
}

// Analyze looks at a step so far. Only requests to the changed functions count as
// traffic enough, if there are any such.
func Analyze(rollout *v1.Rollout, live, canary Counts, changed map[string]bool) (verdict Verdict) {
	var requests int64
	for _, function := range slices.Sorted(maps.Keys(canary)) {
		was, is := live[function], canary[function]
		if len(changed) == 0 || changed[function] {
			requests += is.Requests
		}
		_, name, _ := strings.Cut(function, "/")
		for _, f := range []finding{errorsOf(rollout, was, is), slownessOf(rollout, was, is)} {
			if f.certain {
				return Verdict{Failed: function, Message: "function " + name + " " + f.text}
			} else if f.text != "" {
				verdict.Message = "more requests to function " + name + ", which " + f.text
			}
		}
	}
	if needed := int64(cmp.Or(rollout.MinRequests, 20)); requests < needed && verdict.Message == "" {
		verdict.Message = fmt.Sprintf("%d requests to what has changed, of which %d have come", needed, requests)
	}
	return verdict
}

// finding is a way in which a function looks worse. Its zero value is none.
type finding struct {
	text    string
	certain bool
}

func errorsOf(rollout *v1.Rollout, was, is protocol.Count) finding {
	allowed := float64(*cmp.Or(rollout.MaxErrorPercent, new(int32(1)))) / 100
	if share(is.Errors, is.Requests) <= share(was.Errors, was.Requests)+allowed {
		return finding{}
	}
	_, usual := interval(was.Errors, was.Requests)
	if was.Requests == 0 && is.Requests >= fewestAlone {
		usual = 0
	}
	least, _ := interval(is.Errors, is.Requests)
	return finding{
		text: fmt.Sprintf("failed %d of %d requests, against %d of %d in the live commit",
			is.Errors, is.Requests, was.Errors, was.Requests),
		certain: is.Errors >= fewestBad && least > usual+allowed,
	}
}

func slownessOf(rollout *v1.Rollout, was, is protocol.Count) finding {
	if was.Requests == 0 {
		return finding{}
	}
	usual := percentile95(was)
	limit := usual + rollout.MaxSlowdown.Or(500*time.Millisecond)
	var slow int64
	for i, n := range is.Latency[1:] {
		if protocol.LatencyBound(i) >= limit {
			slow += n
		}
	}
	if share(slow, is.Requests) <= slowShare {
		return finding{}
	}
	least, _ := interval(slow, is.Requests)
	return finding{
		text: fmt.Sprintf("took over %s for %d of %d requests, where the live commit answers 95%% within %s",
			limit.Round(time.Millisecond), slow, is.Requests, usual.Round(time.Millisecond)),
		certain: slow >= fewestBad && least > slowShare && was.Requests >= fewestAlone,
	}
}

func percentile95(count protocol.Count) time.Duration {
	bucket := protocol.LatencyBuckets - 1
	for above := count.Latency[bucket]; bucket > 0 && share(above, count.Requests) <= slowShare; above += count.Latency[bucket] {
		bucket--
	}
	return protocol.LatencyBound(bucket)
}

func share(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }

// interval returns the Wilson score interval: the true shares that could well have given a sample.
func interval(part, whole int64) (least, most float64) {
	if whole == 0 {
		return 0, 1
	}
	const z2 = deviations * deviations
	k, n := float64(part), float64(whole)
	centre, spread := (k+z2/2)/(n+z2), deviations*math.Sqrt(k*(n-k)/n+z2/4)/(n+z2)
	return centre - spread, centre + spread
}
