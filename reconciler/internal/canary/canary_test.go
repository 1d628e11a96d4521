package canary

import (
	"math/rand/v2"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// count has requests of 4 ms, and slow ones of 2 s.
func count(requests, errors, slow int64) protocol.Count {
	c := protocol.Count{Requests: requests, Errors: errors}
	c.Latency[8], c.Latency[44] = requests-slow, slow
	return c
}

func TestAnalyze(t *testing.T) {
	const a, b = "ns/a", "ns/b"
	for name, tc := range map[string]struct {
		rollout      v1.Rollout
		live, canary Counts
		failed, text string
	}{
		"as good passes":           {live: Counts{a: count(200, 0, 0)}, canary: Counts{a: count(20, 0, 0)}},
		"no traffic is no success": {text: "20 requests to what has changed, of which 0"},
		"nor is another function's": {
			live: Counts{b: count(9000, 0, 0)}, canary: Counts{a: count(19, 0, 0), b: count(1000, 0, 0)}, text: "of which 19",
		},
		"a busy function hides no broken one": {
			live: Counts{a: count(40, 0, 0), b: count(90000, 0, 0)}, canary: Counts{a: count(4, 4, 0), b: count(10000, 0, 0)},
			failed: a, text: "function a failed 4 of 4 requests, against 0 of 40",
		},
		"an unchanged function can fail it": {live: Counts{b: count(200, 0, 0)}, canary: Counts{a: count(20, 0, 0), b: count(20, 10, 0)}, failed: b, text: "10 of 20"},
		"one error waits for more":          {live: Counts{a: count(200, 0, 0)}, canary: Counts{a: count(20, 1, 0)}, text: "more requests to function a"},
		"and is outgrown":                   {live: Counts{a: count(900, 0, 0)}, canary: Counts{a: count(100, 1, 0)}},
		"unless none is allowed": {
			rollout: v1.Rollout{MaxErrorPercent: new(int32(0))}, live: Counts{a: count(900, 0, 0)}, canary: Counts{a: count(100, 1, 0)}, text: "more requests",
		},
		"an outage of both blames neither":  {live: Counts{a: count(200, 100, 100)}, canary: Counts{a: count(20, 10, 10)}},
		"a new function can fail by itself": {canary: Counts{a: count(10, 10, 0)}, failed: a, text: "10 of 10"},
		"but not before the live one could": {canary: Counts{a: count(4, 4, 0)}, text: "more requests"},
		"slower fails": {
			live: Counts{a: count(200, 0, 0)}, canary: Counts{a: count(20, 0, 8)},
			failed: a, text: "took over 504ms for 8 of 20 requests, where the live commit answers 95% within 4ms",
		},
		"a rare slow one passes": {live: Counts{a: count(200, 0, 0)}, canary: Counts{a: count(20, 0, 1)}},
		"slower may be allowed":  {rollout: v1.Rollout{MaxSlowdown: "3s"}, live: Counts{a: count(200, 0, 0)}, canary: Counts{a: count(20, 0, 20)}},
	} {
		got := Analyze(&tc.rollout, tc.live, tc.canary, map[string]bool{a: true})
		if got.Failed != tc.failed || !strings.Contains(got.Message, tc.text) || (got.Message == "") != (tc.text == "") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

// A step is looked at again and again, which gives chance many tries.
func TestChanceSeldomFailsACommitAndSeldomSavesOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	failures := func(liveRate, canaryRate float64) (failed int) {
		for range 200 {
			var was, is protocol.Count
			for range 2000 {
				side, rate := &was, liveRate
				if random.IntN(10) == 0 {
					side, rate = &is, canaryRate
				}
				if side.Requests++; random.Float64() < rate {
					side.Errors++
				}
				if errorsOf(&v1.Rollout{}, was, is).certain {
					failed++
					break
				}
			}
		}
		return failed
	}
	if n := failures(0.05, 0.05); n > 10 {
		t.Errorf("%d of 200 commits as flaky as the live one failed", n)
	}
	if n := failures(0.001, 0.1); n < 195 {
		t.Errorf("only %d of 200 commits that fail one request in ten failed", n)
	}
}
