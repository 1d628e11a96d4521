package pool

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func (w *rig) expectAtMost(most int) {
	w.Helper()
	if got := w.backend.read(&w.backend.peakLoaded); got > most {
		w.Errorf("%d instances were loaded at once, want at most %d", got, most)
	}
}

func TestEveryRequestIsServedWithinTheMachinesBound(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			capacity := 1 + random.IntN(10)
			inRigOf(t, capacity, func(w *rig) {
				var functions []*fn
				for i := range 6 {
					functions = append(functions, w.fn(fmt.Sprintf("f%d-1", i), perInstance(1), instances(i%3/2, 100)))
				}
				w.flip(functions...)
				var waits []func()
				for range 12 {
					waits = append(waits, w.burst(functions[random.IntN(6)], 1+random.IntN(12), time.Duration(random.IntN(300))*time.Millisecond))
					w.pass(time.Duration(random.IntN(500)) * time.Millisecond)
				}
				for _, wait := range waits {
					wait()
				}
				w.expectAtMost(capacity)

				// At rest, nothing is evicted and loaded in turns, and the generic ones count too.
				w.pass(5 * time.Second)
				loads, starts := w.backend.read(&w.backend.loads), w.backend.read(&w.backend.starts)
				w.pass(20 * time.Second)
				if w.expectLoads(loads); w.backend.read(&w.backend.starts) != starts || len(w.backend.instances) > capacity {
					w.Errorf("%d instances at rest, after %d more starts", len(w.backend.instances), w.backend.read(&w.backend.starts)-starts)
				}
			})
		})
	}
}

func TestIdleInstancesMakeRoom(t *testing.T) {
	inRigOf(t, 4, func(w *rig) {
		idle, kept, busy := w.fn("idle-1", perInstance(1)), w.fn("kept-1", instances(1, 1)), w.fn("busy-1", perInstance(1))
		w.flip(idle, kept, busy)
		w.burst(idle, 3, time.Second)()
		w.pass(2 * time.Second)
		wait := w.burst(busy, 5, 10*time.Second)
		w.pass(3 * time.Second)
		w.expect("idle-1", 0)
		w.expect("kept-1", 1)
		w.expect("busy-1", 3)
		w.expect("", 0)
		wait()
	})
}

func TestAFloodOnOneFunctionStarvesNoOther(t *testing.T) {
	for _, capacity := range []int{4, 16} {
		inRigOf(t, capacity, func(w *rig) {
			flooded, quiet := w.fn("flooded-1", perInstance(1)), w.fn("quiet-1")
			w.flip(flooded, quiet)
			wait := w.burst(flooded, 40*capacity, 500*time.Millisecond)
			w.pass(3 * time.Second)
			began := time.Now()
			if w.call(quiet, 0); time.Since(began) > 2*time.Second {
				w.Errorf("with room for %d, the quiet function waited for %v", capacity, time.Since(began))
			}
			wait()
			w.expectAtMost(capacity)
		})
	}
}

func TestAPushGoesAheadWhileEveryInstanceIsBusy(t *testing.T) {
	inRigOf(t, 1, func(w *rig) {
		w.flip(w.fn("hello-1"))
		stop := w.traffic(2)
		w.pass(2 * time.Second)
		w.push(w.fn("hello-2"))
		w.pass(5 * time.Second)
		stop()
		w.expect("hello-2", 1)
		w.expect("hello-1", 0)
	})
}
