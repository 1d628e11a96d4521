package loop

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errFailed = errors.New("failed")

// attempts returns a step that fails on the given calls, counted from 1, and a list of when each came, in milliseconds.
func attempts(fails func(call int) bool) (step func() error, times *[]int64) {
	began, times := time.Now(), new([]int64)
	return func() error {
		if *times = append(*times, time.Since(began).Milliseconds()); fails(len(*times)) {
			return errFailed
		}
		return nil
	}, times
}

func TestRetryBacksOffUntilCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
		defer cancel()
		step, times := attempts(func(int) bool { return true })
		err := Retry(ctx, 400*time.Millisecond, step)
		if want := []int64{0, 100, 300, 700, 1100}; !errors.Is(err, errFailed) || !slices.Equal(*times, want) {
			t.Errorf("got %v after tries at %v, want them at %v", err, *times, want)
		}
	})
}

func TestReconcileRetriesAndFollowsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changed := NewSignal()
		pass, times := attempts(func(call int) bool { return call <= 2 || call == 4 })
		stop := Background(t.Context(), func(ctx context.Context) { Reconcile(ctx, changed, time.Minute, pass) })
		time.Sleep(time.Second)
		changed.Raise()
		time.Sleep(time.Minute)
		stop()
		if want := []int64{0, 100, 300, 1000, 1100}; !slices.Equal(*times, want) {
			t.Errorf("passes came at %v, want %v", *times, want)
		}
	})
}

func TestTwoWorkersNeverShareAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var workers Workers[string, int]
		events := make(chan int, 10)
		start := func(n int) {
			workers.Start(t.Context(), "key", n, func(ctx context.Context) {
				events <- n
				<-ctx.Done()
				time.Sleep(time.Second)
				events <- -n
			})
		}
		start(1)
		start(2)
		workers.Keep(func(string) bool { return false })
		if _, ok := workers.Get("key"); ok || !workers.Busy("key") {
			t.Error("a worker that is stopping should be busy, and no longer the key's")
		}
		start(3)
		time.Sleep(time.Minute)
		if n, _ := workers.Get("key"); n != 3 {
			t.Errorf("the key has worker %d", n)
		}
		<-workers.Stop("key")
		for _, want := range []int{1, -1, 2, -2, 3, -3} {
			if got := <-events; got != want || workers.Busy("key") {
				t.Fatalf("got the event %d, want %d", got, want)
			}
		}
	})
}
