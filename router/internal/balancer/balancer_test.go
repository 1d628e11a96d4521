package balancer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// tapRecorder is a poolmgr that takes taps, and whose stream is silent.
type tapRecorder chan protocol.Tap

func (taps tapRecorder) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	var tap protocol.Tap
	err := json.NewDecoder(r.Body).Decode(&tap)
	tap.Router = ""
	taps <- tap
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(""))}, err
}

func listing(version string, ids ...string) protocol.PoolUpdate {
	instances := protocol.Instances{Version: version}
	for _, id := range ids {
		instances.Ready = append(instances.Ready, protocol.Instance{ID: id})
	}
	return protocol.PoolUpdate{Versions: []protocol.Instances{instances}}
}

func running(t *testing.T) (*Balancer, tapRecorder) {
	b, taps := New(1000, slog.New(slog.DiscardHandler)), make(tapRecorder, 10_000)
	go b.Run(t.Context(), protocol.Pool{Client: &wire.Client{URL: "http://pool", Transport: taps}})
	return b, taps
}

func TestTapsAreAtOnceWhenUrgentAndSilentWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, taps := running(t)
		after := func(pause time.Duration, want ...protocol.Tap) {
			t.Helper()
			time.Sleep(pause)
			synctest.Wait()
			var got []protocol.Tap
			for len(taps) > 0 {
				got = append(got, <-taps)
			}
			if d := cmp.Diff(want, got); d != "" {
				t.Fatalf("taps (-want +got):\n%s", d)
			}
		}
		use := func(demand, waiting int, used ...string) protocol.Tap {
			return protocol.Tap{Versions: []protocol.Use{{Version: "v", Demand: demand, Waiting: waiting, Used: used}}}
		}
		slots := make(chan *Slot, 1)
		acquire := func() {
			slot, _ := b.Acquire(t.Context(), Request{Version: "v", Limits: v1.Limits{RequestsPerInstance: 1}, Deadline: time.Now().Add(time.Hour)})
			slots <- slot
		}

		after(time.Minute)
		go acquire()
		after(0, use(1, 1))
		b.apply(listing("v", "a"))
		after(2*tapInterval, use(1, 0, "a"), use(1, 0, "a"))
		slot := <-slots
		slot.Answered()
		streaming := use(1, 0, "a")
		streaming.Versions[0].Streaming = 1
		after(tapInterval, streaming)
		slot.Release()
		after(time.Minute, use(0, 0, "a"), protocol.Tap{})

		acquire()
		after(0)
		slot = <-slots
		slot.Dead()
		lost := use(1, 0, "a")
		lost.Dead = []string{"a"}
		after(0, lost)
		slot.Release()
		b.apply(listing("v"))
		after(time.Minute, protocol.Tap{})
	})
}

func TestChurnKeepsTheLimitAndLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := running(t)
		const limit = 2
		var mu sync.Mutex
		inFlight, served := map[string]int{}, 0
		count := func(id string, change int) {
			mu.Lock()
			defer mu.Unlock()
			if inFlight[id] += change; inFlight[id] > limit {
				t.Errorf("%s has %d requests", id, inFlight[id])
			}
			served += max(change, 0)
		}
		var callers sync.WaitGroup
		for seed := range uint64(30) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				upTo := func(ms int) time.Duration { return time.Duration(1+random.IntN(ms)) * time.Millisecond }
				for range 50 {
					ctx, cancel := context.WithTimeout(t.Context(), upTo(300))
					slot, err := b.Acquire(ctx, Request{
						Version: fmt.Sprint(random.IntN(3)), Limits: v1.Limits{RequestsPerInstance: limit}, Deadline: time.Now().Add(upTo(300)),
					})
					if cancel(); err != nil {
						continue
					}
					count(slot.instance.id, 1)
					if time.Sleep(upTo(50)); random.IntN(30) == 0 {
						slot.Overdue()
					}
					count(slot.instance.id, -1)
					slot.Release()
				}
			})
		}
		for n := range 60 {
			b.apply(listing(fmt.Sprint(n%3), fmt.Sprint("i", n), fmt.Sprint("i", n+3)))
			time.Sleep(40 * time.Millisecond)
		}
		b.apply(protocol.PoolUpdate{Full: true})
		callers.Wait()
		time.Sleep(time.Second)
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.versions)+len(b.active) > 0 || served < 300 {
			t.Errorf("after serving %d requests, %d versions are left, %d of them active",
				served, len(b.versions), len(b.active))
		}
	})
}

// absent is a poolmgr that cannot be reached.
type absent struct{}

func (absent) RoundTrip(*http.Request) (*http.Response, error) { return nil, io.ErrClosedPipe }

func TestLostInstanceGetsAnotherChanceWhilePoolmgrIsAway(t *testing.T) {
	for _, lose := range []func(*instance){
		func(i *instance) { i.dead = true }, func(i *instance) { i.overdue = true },
	} {
		synctest.Test(t, func(t *testing.T) {
			b := New(1, slog.New(slog.DiscardHandler))
			b.apply(listing("v", "only"))
			lose(b.versions["v"].instances[0])
			go b.Run(t.Context(), protocol.Pool{Client: &wire.Client{URL: "http://pool", Transport: absent{}}})
			_, err := b.Acquire(t.Context(), Request{Version: "v", Limits: v1.Limits{RequestsPerInstance: 1}, Deadline: time.Now().Add(time.Minute)})
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestOnlyAQuickInstanceGetsRequestsAhead(t *testing.T) {
	for name, tc := range map[string]struct {
		takesAhead, canGoAhead bool
		limit, waiting         int
		took                   time.Duration
		served, ahead          int
	}{
		"a long queue":        {true, true, 1, 40, 0, maxAhead, maxAhead},
		"a short queue":       {true, true, 1, 3, 0, 2, 2},
		"a slow request":      {true, true, 1, 40, quickRequest, 1, 0},
		"large requests":      {true, false, 1, 40, 0, 1, 0},
		"another runtime":     {false, true, 1, 40, 0, 1, 0},
		"a limit of over one": {true, true, 2, 40, 0, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, _ := running(t)
				update := listing("v", "a")
				update.Versions[0].Ready[0].TakesAhead = tc.takesAhead
				b.apply(update)
				request := Request{
					Version: "v", Limits: v1.Limits{RequestsPerInstance: tc.limit},
					Deadline: time.Now().Add(time.Hour), CanGoAhead: tc.canGoAhead,
				}
				first, _ := b.Acquire(t.Context(), request)
				slots := make(chan *Slot, tc.waiting)
				for range tc.waiting {
					go func() {
						slot, _ := b.Acquire(t.Context(), request)
						slots <- slot
					}()
				}
				synctest.Wait()
				time.Sleep(tc.took)
				first.Release()
				synctest.Wait()

				served, ahead := len(slots), 0
				for range served {
					if (<-slots).IsAhead() {
						ahead++
					}
				}
				if served != tc.served || ahead != tc.ahead {
					t.Errorf("%d got a slot, %d of them ahead; want %d and %d", served, ahead, tc.served, tc.ahead)
				}
			})
		})
	}
}
