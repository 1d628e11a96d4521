package pool

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func (w *rig) tap(tap protocol.Tap) {
	w.Helper()
	if err := w.pool.Tap(w.Context(), tap); err != nil {
		w.Fatal(err)
	}
}

func (w *rig) expectLoads(want int) {
	w.Helper()
	if got := w.backend.read(&w.backend.loads); got != want {
		w.Errorf("%d loads, want %d", got, want)
	}
}

func TestBurstDoesNotOvershoot(t *testing.T) {
	for name, tc := range map[string]struct{ most, want int }{"by demand": {100, 3}, "by maxInstances": {2, 2}} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(w *rig) {
				f := w.fn("hello-1", perInstance(50), instances(0, tc.most), env("LOAD", "2s"))
				w.flip(f)
				w.burst(f, 120, time.Second)()
				w.expectLoads(tc.want)
				w.expectMetric("gitfn_cold_starts_total", 1)
			})
		})
	}
}

func TestInstancesFollowTheConcurrencyOfTheirCode(t *testing.T) {
	for name, tc := range map[string]struct {
		settings v1.FunctionSettings
		asgi     string
		want     int
	}{
		"code that takes many":      {asgi: "yes", want: 2},
		"code that does not say":    {want: 90},
		"the Function's limit wins": {asgi: "yes", settings: v1.FunctionSettings{RequestsPerInstance: new(int32(10))}, want: 9},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(w *rig) {
				f := w.fn("hello-1", env("ASGI", tc.asgi), env("LOAD", "100ms"))
				f.Limits = tc.settings.Limits(v1.Python)
				w.flip(f)
				w.tap(protocol.Tap{Router: "a", Versions: []protocol.Use{{Version: f.Version, Demand: 90, Waiting: 90}}})
				w.pass(2 * time.Second)
				w.expectLoads(tc.want)
			})
		})
	}
}

func TestQuickBurstDropsTheLoadsItNoLongerNeeds(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", perInstance(1), instances(0, 100*maxStarts))
		w.flip(f)
		w.burst(f, 40*maxStarts, 0)()
		w.pass(time.Minute)
		if loads := w.backend.read(&w.backend.loads); loads > 20*maxStarts {
			w.Errorf("%d loads for requests that were over at once", loads)
		}
	})
}

func TestDemandAddsUpOverRoutersAndExpires(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", perInstance(10), idleTimeout(time.Second))
		w.flip(f)
		for _, router := range []string{"a", "b"} {
			w.tap(protocol.Tap{Router: router, Versions: []protocol.Use{{Version: f.Version, Demand: 15, Waiting: 15}}})
		}
		w.pass(2 * time.Second)
		w.expect(f.Version, 3)
		w.pass(2 * time.Second)
		w.expect(f.Version, 0)
	})
}

func TestIdleTimeCountsFromTheEndOfTheLastCall(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", idleTimeout(3*time.Second))
		w.flip(f)
		w.call(f, 10*time.Second)
		w.pass(2900 * time.Millisecond)
		if len(w.router.ready(f.Version)) != 1 {
			w.Fatal("the instance was withdrawn before idleTimeout")
		}
		w.pass(5 * time.Second)
		w.expect(f.Version, 0)
		w.expectMetric("gitfn_instances")
	})
}

func TestScalesBackToTheMinimumAndToALoweredMaximum(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", instances(1, 8), perInstance(1))
		w.flip(f)
		w.burst(f, 8, time.Second)()
		w.expect(f.Version, 8)
		w.flip(w.fn("hello-1", instances(1, 3), perInstance(1)))
		w.pass(2 * time.Second)
		w.expect(f.Version, 3)
		w.pass(time.Hour)
		w.expect(f.Version, 1)
		w.expectLoads(8)
	})
}

func TestMinimumHasNoColdStartAcrossPushRotationAndKill(t *testing.T) {
	inRig(t, func(w *rig) {
		w.cluster.set(inputs.Secret, "db", "VALUE", "one")
		w.push(w.fn("hello-1", instances(2, 2), envFromDB))
		defer w.traffic(3)()
		w.pass(time.Second)
		f := w.fn("hello-2", instances(2, 2), envFromDB)
		w.push(f)
		w.expect(f.Version, 2)
		w.cluster.set(inputs.Secret, "db", "VALUE", "two")
		w.pass(5 * time.Second)
		if got := w.call(f, 0); got != "two" {
			w.Errorf("the function sees %q", got)
		}
		w.expect(f.Version, 2)
		w.expectMetric("gitfn_cold_starts_total")
	})
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", instances(2, 2))
		w.flip(f)
		w.pass(time.Second)
		w.backend.of(f.Version)[0].exit("killed")
		w.call(f, 0)
		w.pass(time.Second)
		w.expect(f.Version, 2)
		w.expectMetric("gitfn_cold_starts_total")
	})
}

func TestInstanceThatRunsOutOfMemoryIsWithdrawnAtOnce(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1")
		w.flip(f)
		time.AfterFunc(time.Second, func() { w.backend.of(f.Version)[0].exit("out of memory: over 128Mi") })
		if _, err := w.router.request(f.Version, f.Limits, time.Minute); !errors.Is(err, errDied) {
			w.Fatalf("the request in flight got %v", err)
		}
		w.pass(0)
		if ready := w.router.ready(f.Version); len(ready) > 0 {
			w.Fatalf("%v is still listed", ready)
		}
		w.call(f, 0)
		w.expect(f.Version, 1)
		expectText(w, readLog(w, w.pool, f), "gitfn: an instance ended: out of memory: over 128Mi\n")
	})
}

func TestReportedInstanceDrainsAndIsReplaced(t *testing.T) {
	for name, report := range map[string]func([]string) protocol.Tap{
		"dead":    func(ids []string) protocol.Tap { return protocol.Tap{Dead: append(ids, "unknown")} },
		"overdue": func(ids []string) protocol.Tap { return protocol.Tap{Overdue: append(ids, "unknown")} },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(w *rig) {
				f := w.fn("hello-1", instances(1, 1))
				w.flip(f)
				wait := w.burst(f, 1, 20*time.Second)
				w.pass(time.Second)
				lost := w.router.ready(f.Version)
				w.tap(report(lost))
				w.tap(report(lost))
				w.pass(time.Second)
				if ready := w.router.ready(f.Version); len(ready) != 1 || slices.Equal(ready, lost) {
					w.Fatalf("%v are ready after the loss of %v", ready, lost)
				}
				wait()
				w.pass(2 * time.Second)
				w.expect(f.Version, 1)
			})
		})
	}
}

func TestFailedLoadsFailFastAndCauseNoStorm(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", env("FAIL", "SyntaxError"), perInstance(1))
		w.flip(f)
		for range 2000 {
			_, err := w.router.request(f.Version, f.Limits, 0)
			expectError(w, err, false, "SyntaxError")
			w.pass(10 * time.Millisecond)
		}
		loads := w.backend.read(&w.backend.loads)
		if loads < 10 || loads > 30 {
			w.Errorf("%d loads in 20 s of requests, want about one a second", loads)
		}
		w.pass(time.Hour)
		w.expectLoads(loads)
		w.expect(f.Version, 0)
		if warnings := strings.Count(w.terminal.String(), "SyntaxError"); warnings != 1 {
			w.Errorf("%d warnings, want 1", warnings)
		}
	})
}

func TestFailureOfThePlatformIsRetriedOnce(t *testing.T) {
	inRig(t, func(w *rig) {
		w.backend.brokenLoads = 1
		w.call(w.fn("lucky-1"), 0)
	})
	inRig(t, func(w *rig) {
		w.backend.brokenLoads = 2
		_, err := w.prepare(w.Context(), w.fn("unlucky-1"), "")
		expectError(w, err, false, errDied.Error())
	})
}

func TestCrashLoopBacksOff(t *testing.T) {
	inRig(t, func(w *rig) {
		w.flip(w.fn("hello-1", instances(1, 1), env("CRASH", "1ms")))
		w.pass(10 * time.Minute)
		if loads := w.backend.read(&w.backend.loads); loads < 20 || loads > 35 {
			w.Errorf("%d loads in ten minutes, want about two a minute", loads)
		}
	})
}

func TestSlowLoadOutlivesItsCaller(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1", env("LOAD", "20s"), timeout(time.Second))
		w.flip(f)
		_, err := w.router.request(f.Version, f.Limits, 0)
		expectError(w, err, false, "no instance")
		w.pass(30 * time.Second)
		w.call(f, 0)
	})
}

func TestVersionThatNoStateShowsIsServedAndThenRetired(t *testing.T) {
	inRig(t, func(w *rig) {
		f := w.fn("hello-1")
		w.call(f, 30*time.Second)
		w.pass(2 * time.Second)
		w.expect(f.Version, 0)
		w.expectLoads(1)

		_, err := w.router.request("unknown-1", f.Limits, 0)
		expectError(w, err, false, "no version unknown-1")
	})
}

func TestInstanceWaitsForARouterThatIsBehind(t *testing.T) {
	inRig(t, func(w *rig) {
		w.cluster.set(inputs.Secret, "db", "VALUE", "one")
		w.flip(w.fn("hello-1", envFromDB, env("STOP", "5s")))
		defer w.traffic(1)()
		w.pass(time.Second)
		w.router.mu.Lock()
		w.router.lag = 2 * time.Second
		w.router.mu.Unlock()
		w.cluster.set(inputs.Secret, "db", "VALUE", "two")
		w.pass(10 * time.Second)
		w.expect("hello-1", 1)
	})
}

// firstUpdate returns what a router that connects now is told first.
func (w *rig) firstUpdate() (first protocol.PoolUpdate) {
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	_ = w.pool.Watch(ctx, func(update protocol.PoolUpdate) {
		first = update
		cancel()
	})
	return first
}

func TestNewStreamBeginsWithEverything(t *testing.T) {
	inRig(t, func(w *rig) {
		w.flip(w.fn("hello-1", instances(2, 2)), w.fn("cold-1"))
		w.pass(time.Second)
		first := w.firstUpdate()
		if !first.Full || len(first.Versions) != 1 || len(first.Versions[0].Ready) != 2 {
			w.Errorf("the first update is %+v", first)
		}
	})
}

func TestRoutersHearWhichInstancesTakeRequestsAhead(t *testing.T) {
	inRig(t, func(w *rig) {
		ahead, other := w.fn("ahead-1", instances(1, 1), env("AHEAD", "yes")), w.fn("other-1", instances(1, 1))
		w.flip(ahead, other)
		w.pass(time.Second)
		got := map[string]bool{}
		for _, version := range w.firstUpdate().Versions {
			got[version.Version] = version.Ready[0].TakesAhead
		}
		if want := map[string]bool{ahead.Version: true, other.Version: false}; !maps.Equal(got, want) {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestShutdownGivesAGraceAndKeepsTheLastWords(t *testing.T) {
	inRig(t, func(w *rig) {
		polite := w.fn("polite-1", instances(1, 1), env("STOP", "9s"), env("LAST_WORDS", "goodbye"))
		w.flip(polite, w.fn("deaf-1", instances(1, 1), env("STOP", "1h")), w.fn("slow-1", instances(1, 1), env("LOAD", "1m")))
		w.pass(time.Second)
		deaf := w.backend.of("deaf-1")[0]
		w.backend.of("polite-1")[0].print("hello\n")
		w.stop()
		expectError(w, deaf.Err(), false, "killed")
		if terminal := w.terminal.String(); terminal != "" {
			w.Errorf("a plain shutdown logged %s", terminal)
		}
		w.start()
		expectText(w, readLog(w, w.pool, polite), "Z hello\n", "Z goodbye\n")
	})
}

func TestBadCallsAreRefused(t *testing.T) {
	inRig(t, func(w *rig) {
		unbuilt := newFn("hello-1", func(f *fn) { f.object.Status.Artifact = nil })
		_, noVersion := w.pool.Prepare(w.Context(), protocol.Preparation{})
		_, noLimits := w.pool.Prepare(w.Context(), protocol.Preparation{Version: newFn("hello-1").object})
		_, noArtifact := w.prepare(w.Context(), unbuilt, "")
		longTail := w.pool.Logs(w.Context(), protocol.LogQuery{Tail: protocol.MaxLogTail + 1}, nil)
		for _, err := range []error{noVersion, noLimits, noArtifact, longTail} {
			if wire.StatusOf(err) != http.StatusBadRequest {
				w.Errorf("got %v, want status 400", err)
			}
		}
	})
}
