package pool

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func image(name string) option {
	return func(f *fn) { f.Environment.Spec.Runtime = v1.Runtime{Image: name} }
}

func ownMemory(f *fn) {
	f.object.Spec.Resources = &v1.Resources{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}}
}

func pullSecret(name string) option {
	return func(f *fn) {
		f.Environment.Spec.ImagePullSecrets = []string{name}
		f.object.Spec.Pod = f.Environment.Spec.Pod
	}
}

// expectStill checks that a version has just these instances.
func (w *rig) expectStill(version string, want []*fakeInstance) {
	w.Helper()
	if got := w.backend.of(version); !slices.Equal(got, want) {
		w.Errorf("%q has the instances %v, want %v", version, got, want)
	}
}

func TestRestartUnderTrafficAdoptsTheSameInstances(t *testing.T) {
	onCluster(t, func(w *rig) {
		w.cluster.set(inputs.Secret, "db", "VALUE", "one")
		f := w.fn("hello-1", instances(2, 4), envFromDB)
		w.push(f)
		defer w.traffic(5)()
		w.pass(time.Minute)
		loaded, generic, starts := w.backend.of(f.Version), w.backend.of(""), w.backend.read(&w.backend.starts)

		w.stop()
		w.cluster.set(inputs.Secret, "db", "VALUE", "one") // As a new label would.
		w.pass(10 * time.Second)
		w.start()
		w.pass(10 * time.Second)
		if ready := w.router.ready(f.Version); len(ready) != 2 {
			w.Fatalf("before poolmgr has a State, the router has %v", ready)
		}
		w.edit(func(*live.Channel) {})
		w.pass(10 * time.Minute)
		w.expectStill(f.Version, loaded)
		w.expectStill("", generic)
		if now := w.backend.read(&w.backend.starts); now != starts || len(generic) != 3 {
			w.Errorf("%d starts became %d, with %d generic instances", starts, now, len(generic))
		}
		w.expectMetric("gitfn_instances", 2)
	})
}

func TestAdoptedInstancesAreUsedAndReaped(t *testing.T) {
	onCluster(t, func(w *rig) {
		warm, cold := w.fn("warm-1"), w.fn("cold-1")
		w.flip(warm, cold)
		w.call(warm, 0)
		w.pass(time.Minute)
		generic := w.backend.of("")
		w.stop()
		w.resume()
		w.call(cold, 0)
		w.expectStill(cold.Version, generic[:1])
		w.pass(3 * time.Minute)
		w.expect(warm.Version, 0)
	})
}

func TestOutdatedInstancesAreRotatedAfterARestart(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*rig)
		want   string
	}{
		"a Secret changed":   {func(w *rig) { w.cluster.set(inputs.Secret, "db", "VALUE", "two") }, "two"},
		"gitfn was upgraded": {func(w *rig) { w.remote.tamper = func(f *backend.Found) { f.Stamp = "" } }, "one"},
	} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, func(w *rig) {
				w.cluster.set(inputs.Secret, "db", "VALUE", "one")
				f := w.fn("hello-1", envFromDB)
				w.push(f)
				defer w.traffic(3)()
				w.pass(time.Minute)
				old := w.backend.of(f.Version)[0]
				w.stop()
				tc.change(w)
				w.resume()
				w.pass(10 * time.Second)
				w.expect(f.Version, 1)
				if got := w.call(f, 0); got != tc.want || old.Err() == nil {
					w.Errorf("the answer is %q, and the old instance ended with %v", got, old.Err())
				}
			})
		})
	}
}

func TestLongCallOutlivesAPushAndARestart(t *testing.T) {
	onCluster(t, func(w *rig) {
		old := w.fn("hello-1", timeout(time.Hour))
		w.push(old)
		wait := w.burst(old, 1, 40*time.Minute)
		w.pass(time.Minute)
		w.push(w.fn("hello-2", timeout(time.Hour)))
		w.pass(5 * time.Minute)
		w.stop()
		w.resume()
		wait()
		w.pass(time.Minute)
		w.expect(old.Version, 0)
	})
}

func TestInstancesThatMustNotServeAreDrainedAfterARestart(t *testing.T) {
	for name, tamper := range map[string]func(*backend.Found){
		"it was draining":              func(f *backend.Found) { f.Draining = true },
		"its version is unknown":       func(f *backend.Found) { f.Version = "hello-0" },
		"it is in another's namespace": func(f *backend.Found) { f.Template.Namespace = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, func(w *rig) {
				f := w.fn("hello-1", poolSize(0))
				w.flip(f)
				wait := w.burst(f, 1, 30*time.Second)
				w.pass(5 * time.Second)
				old := w.backend.of(f.Version)[0]
				w.stop()
				w.remote.tamper = tamper
				w.resume()
				if slices.Contains(w.router.ready(f.Version), old.id) {
					w.Error("the router was told of it")
				}
				wait()
				w.pass(5 * time.Second)
				if old.Err() == nil {
					w.Error("it was not removed")
				}
			})
		})
	}
}

func TestCandidateKeepsItsInstancesOverARestart(t *testing.T) {
	onCluster(t, func(w *rig) {
		f := w.fn("hello-1", instances(2, 4))
		w.edit(func(c *live.Channel) { c.Candidate = group(f) })
		w.mustPrepare(f, "")
		loaded := w.backend.of(f.Version)
		w.stop()
		w.resume()
		w.pass(time.Minute)
		w.flip(f)
		w.expectStill(f.Version, loaded)
	})
}

func TestLogResumesWhereTheLastPoolmgrLeftIt(t *testing.T) {
	onCluster(t, func(w *rig) {
		f := w.fn("hello-1", instances(1, 1))
		w.push(f)
		pod, printed := w.remote.pod(w.backend.of(f.Version)[0]), time.Now()
		pod.print("before\n")
		w.pass(time.Minute)
		w.stop()
		w.resume()
		pod.print("after\n")
		expectText(w, readLog(w, w.pool, f), " before\n", " after\n")
		if want := printed.Add(time.Millisecond); !pod.since.Equal(want) {
			w.Errorf("it resumes at %v, want %v", pod.since, want)
		}
	})
}

func TestEvictedInstancesAreWithdrawnAtOnceAndFinishTheirRequests(t *testing.T) {
	onCluster(t, func(w *rig) {
		f := w.fn("hello-1", instances(12, 12))
		w.push(f)
		wait := w.burst(f, 12, 20*time.Second)
		w.pass(5 * time.Second)
		for _, i := range slices.Concat(w.backend.of(f.Version), w.backend.of("")) {
			w.remote.pod(i).evict()
		}
		w.pass(time.Millisecond)
		if ready := w.router.ready(f.Version); len(ready) > 0 {
			w.Errorf("the router still has %v", ready)
		}
		w.pass(5 * time.Second)
		if ready := w.router.ready(f.Version); len(ready) != 12 {
			w.Errorf("%d were replaced, want 12 with no backoff", len(ready))
		}
		wait()
		w.pass(10 * time.Second)
		w.expect(f.Version, 12)
		w.expect("", 3)
		expectText(w, readLog(w, w.pool, f), "an instance ended: the pod was evicted")
	})
}

func TestChangedEnvironmentRollsOver(t *testing.T) {
	for name, restart := range map[string]bool{"while poolmgr runs": false, "while poolmgr is away": true} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, func(w *rig) {
				w.push(w.fn("hello-1", pullSecret("old")))
				defer w.traffic(3)()
				w.pass(time.Minute)
				next := w.fn("hello-2", pullSecret("new"))
				w.edit(func(c *live.Channel) { c.Candidate = group(next) })
				w.mustPrepare(next, "hello-1")
				if restart {
					w.stop()
					w.channel.Live, w.channel.Candidate = group(next), nil
					w.resume()
				} else {
					w.flip(next)
				}
				w.pass(1500 * time.Millisecond)
				w.expect("", 3)
				for _, i := range w.backend.of("") {
					expectText(w, i.template.Shape, "new")
				}
			})
		})
	}
}

func TestWhichFunctionsGetPodsOfTheirOwn(t *testing.T) {
	inherited := func(f *fn) {
		f.Environment.Spec.Defaults = &v1.FunctionSettings{Inputs: f.object.Spec.Inputs, Resources: f.object.Spec.Resources}
	}
	for name, tc := range map[string]struct {
		options []option
		own     bool
		pool    int
	}{
		"variables on gitfn's runtime":      {[]option{env("A", "1"), envFromDB}, false, 3},
		"resources":                         {[]option{ownMemory}, true, 3},
		"variables on an image":             {[]option{image("jvm"), env("A", "1")}, true, 3},
		"both, as the Environment has them": {[]option{image("jvm"), env("A", "1"), ownMemory, inherited}, false, 3},
		"a Secret that all on an image get": {[]option{image("jvm"), envFromDB, inherited}, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, func(w *rig) {
				w.cluster.set(inputs.Secret, "db", "VALUE", "one")
				f := w.fn("hello-1", tc.options...)
				w.flip(f)
				w.pass(time.Minute)
				w.expect("", tc.pool)
				generic := w.backend.of("")
				w.call(f, 0)
				prepared, err := w.pool.Prepare(w.Context(), protocol.Preparation{Version: f.object, Limits: f.Limits, Environment: &f.Environment.Spec})
				own := !slices.Contains(generic, w.backend.of(f.Version)[0])
				if said := strings.Contains(strings.Join(prepared.Warnings, ""), "pods of its own"); err != nil || own != tc.own || said != tc.own {
					w.Errorf("own = %v, with %q and %v; want %v", own, prepared.Warnings, err, tc.own)
				}
			})
		})
	}
}

func TestPodThatStartedBeforeARotationIsNotLoadedAfterIt(t *testing.T) {
	onCluster(t, func(w *rig) {
		w.cluster.set(inputs.Secret, "db", "VALUE", "one")
		f := w.fn("hello-1", image("jvm"), envFromDB, poolSize(0))
		w.flip(f)
		wait := w.burst(f, 1, 0)
		w.pass(500 * time.Millisecond)
		w.cluster.set(inputs.Secret, "db", "VALUE", "two")
		wait()
		w.pass(time.Minute)
		w.expect(f.Version, 1)
		expectText(w, w.backend.of(f.Version)[0].template.Shape, "two")
	})
}

func TestSlowImageIsWaitedForAndHoldsUpNoOtherPool(t *testing.T) {
	onCluster(t, func(w *rig) {
		slow, quick := w.fn("slow-1", image("slow"), poolSize(int32(2*maxStarts))), w.fn("quick-1", poolSize(0))
		w.flip(slow, quick)
		w.call(quick, 0)
		w.mustPrepare(slow, "")
	})
}

func TestPodThatCannotStartLeavesTheCommitPending(t *testing.T) {
	onCluster(t, func(w *rig) {
		w.backend.failStarts(errors.New("exceeded quota"))
		f := w.fn("hello-1")
		w.flip(f)
		_, err := w.prepare(w.Context(), f, "")
		expectError(w, err, false, "exceeded quota")
		w.backend.failStarts(nil)
		w.mustPrepare(f, "")
	})
}

func TestRoutersDemandAddsUpAndAVanishedOneLeavesNothing(t *testing.T) {
	onCluster(t, func(w *rig) {
		f := w.fn("hello-1", perInstance(10), idleTimeout(5*time.Second))
		w.flip(f)
		w.pass(time.Minute)
		tap := func(router string, used ...string) {
			if err := w.pool.Tap(w.Context(), protocol.Tap{Router: router, Versions: []protocol.Use{{Version: f.Version, Demand: 15, Used: used}}}); err != nil {
				w.Fatal(err)
			}
		}
		tap("a")
		tap("b")
		w.pass(time.Second)
		w.expect(f.Version, 3)
		tap("a", w.router.ready(f.Version)...)
		w.pass(reportLife + 6*time.Second)
		w.expect(f.Version, 0)
	})
}
