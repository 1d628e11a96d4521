package pool

import (
	"cmp"
	"context"
	"runtime"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/backend"
)

// CoreUse describes the instance's variable WORK, on a machine that has cores to spare.
func (i *fakeInstance) CoreUse(ctx context.Context, period time.Duration) backend.CoreUse {
	if sleep(ctx, period) != nil || i.loadedWith().Env["WORK"] != "compute" {
		return backend.CoreUse{Idle: 100}
	}
	return backend.CoreUse{Busiest: 1, All: 1, Idle: 100}
}

func TestAFullThreadGetsMoreInstances(t *testing.T) {
	for name, tc := range map[string]struct {
		work                string
		callers, most, want int
		perInstance         int
		onCluster           bool
	}{
		"requests compute":           {work: "compute", callers: 8, most: 10, want: min(runtime.NumCPU(), 8)},
		"requests sleep":             {callers: 8, most: 10, want: 1},
		"there is one caller":        {work: "compute", callers: 1, most: 10, want: 1},
		"maxInstances is 1":          {work: "compute", callers: 8, most: 1, want: 1},
		"the Function sets the rule": {work: "compute", callers: 8, most: 10, want: 1, perInstance: 1000},
		"pods have their size":       {work: "compute", callers: 8, most: 10, want: 1, onCluster: true},
	} {
		t.Run(name, func(t *testing.T) {
			run := inRig
			if tc.onCluster {
				run = onCluster
			}
			run(t, func(w *rig) {
				f := w.fn("hello-1", env("WORK", tc.work), instances(0, tc.most), perInstance(cmp.Or(tc.perInstance, 80)), idleTimeout(time.Minute))
				w.flip(f)
				w.call(f, 0)
				stop := w.traffic(tc.callers)
				w.pass(meterPeriod / 2)
				w.expect(f.Version, 1)
				w.pass(20 * time.Second)
				w.expectLoads(tc.want)
				stop()

				// The next burst starts from one instance again.
				w.pass(2 * time.Minute)
				w.expect(f.Version, 0)
				w.burst(f, tc.callers, 100*time.Millisecond)()
				w.expectLoads(tc.want + 1)
			})
		})
	}
}

func TestQuietStreamsBesideOneRequestGetNoMoreInstances(t *testing.T) {
	for streaming, want := range map[int]int{7: 1, 6: min(runtime.NumCPU(), 2)} {
		inRig(t, func(w *rig) {
			f := w.fn("hello-1", env("WORK", "compute"), instances(0, 10), perInstance(80))
			w.flip(f)
			for range 10 {
				w.tap(protocol.Tap{Router: "a", Versions: []protocol.Use{{Version: f.Version, Demand: 8, Streaming: streaming}}})
				w.pass(time.Second)
			}
			w.expectLoads(want)
		})
	}
}
