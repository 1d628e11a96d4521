package policy

import (
	"slices"
	"testing"
	"time"

	v1 "gitfn.dev/gitfn/specs/v1"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
func in(seconds int) time.Time  { return ago(-seconds) }

func TestPoolTarget(t *testing.T) {
	takes := func(n, seconds int) []time.Time { return slices.Repeat([]time.Time{ago(seconds)}, n) }
	for name, tc := range map[string]struct {
		pool  Pool
		want  int
		again time.Time
	}{
		"a quiet pool has its size":        {Pool{3, 12, now, nil}, 3, in(3600)},
		"a few takes change nothing":       {Pool{3, 12, now, takes(2, 10)}, 3, in(20)},
		"many takes make it grow":          {Pool{3, 12, now, takes(7, 10)}, 7, in(20)},
		"it stops at its maximum":          {Pool{3, 12, now, takes(50, 10)}, 12, in(20)},
		"old takes do not count":           {Pool{3, 12, now, append(takes(7, 30), takes(4, 1)...)}, 4, in(29)},
		"size zero can grow if allowed to": {Pool{0, 4, now, takes(1, 0)}, 1, in(30)},
		"maximum zero never grows":         {Pool{0, 0, now, takes(5, 0)}, 0, in(30)},
		"an idle pool is emptied":          {Pool{3, 12, ago(3600), nil}, 0, time.Time{}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, again := tc.pool.Target(now); got != tc.want || !again.Equal(tc.again) {
				t.Errorf("got %d until %v, want %d until %v", got, again, tc.want, tc.again)
			}
		})
	}
}

func limits(least, most int) v1.Limits {
	return v1.Limits{MinInstances: least, MaxInstances: most, RequestsPerInstance: 50, IdleTimeout: time.Minute}
}

func TestRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		limits []v1.Limits
		want   int
	}{
		"a quarter more":               {[]v1.Limits{limits(0, 100)}, 125},
		"rounded up":                   {[]v1.Limits{limits(0, 1)}, 2},
		"the minimum fits":             {[]v1.Limits{limits(4, 5)}, 9},
		"the larger of changed limits": {[]v1.Limits{limits(0, 8), limits(3, 3)}, 11},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Budget(tc.limits...); got != tc.want {
				t.Errorf("got %d, want %d", got, tc.want)
			}
		})
	}
}

func TestBackoff(t *testing.T) {
	var b Backoff
	if b.Next(false).After(now) {
		t.Error("the zero Backoff delays")
	}
	for _, milliseconds := range []time.Duration{100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000} {
		b.Fail(now)
		want := milliseconds * time.Millisecond
		if got, requested := b.Next(false).Sub(now), b.Next(true).Sub(now); got != want || requested != min(want, time.Second) {
			t.Errorf("delays are %v, and %v for a request; want %v, and at most 1s", got, requested, want)
		}
	}
	b.Fail(in(121))
	if got := b.Next(false).Sub(in(121)); got != firstDelay {
		t.Errorf("after a quiet time the delay is %v", got)
	}
}

func idle(id string, seconds int) Instance {
	return Instance{ID: id, Loaded: ago(600), LastUsed: ago(seconds)}
}
func busy(id string) Instance {
	return Instance{ID: id, Loaded: ago(600), LastUsed: ago(600), InUse: true}
}
func stale(id string) Instance { return Instance{ID: id, Loaded: ago(600), LastUsed: now, Stale: true} }

func TestMissing(t *testing.T) {
	for name, tc := range map[string]struct {
		version Version
		want    int
	}{
		"no demand needs nothing":            {Version{Limits: limits(0, 9)}, 0},
		"demand is rounded up":               {Version{Limits: limits(0, 9), Demand: 120}, 3},
		"loading counts as capacity":         {Version{Limits: limits(0, 9), Demand: 120, Loading: 2, Ready: []Instance{busy("a")}}, 0},
		"never above the maximum":            {Version{Limits: limits(0, 2), Demand: 1000}, 2},
		"the minimum is restored":            {Version{Limits: limits(2, 9), Ready: []Instance{busy("a")}}, 1},
		"a replaced version has no minimum":  {Version{Standing: Retained, Limits: limits(2, 9)}, 0},
		"a raised minimum passes the old":    {Version{Limits: limits(1, 1), Held: 3}, 3},
		"stale instances are replaced":       {Version{Limits: limits(2, 2), Ready: []Instance{stale("a"), stale("b")}}, 2},
		"a rotation keeps a function warm":   {Version{Limits: limits(0, 9), Ready: []Instance{stale("a"), stale("b")}}, 1},
		"but not a version that is replaced": {Version{Standing: Retained, Limits: limits(0, 9), Ready: []Instance{stale("a")}}, 0},
		"fallen demand leaves a surplus":     {Version{Limits: limits(0, 9), Demand: 1, Loading: 4}, -3},
	} {
		t.Run(name, func(t *testing.T) {
			if got := tc.version.Missing(); got != tc.want {
				t.Errorf("got %d, want %d", got, tc.want)
			}
		})
	}
}

func TestReap(t *testing.T) {
	for name, tc := range map[string]struct {
		version Version
		want    []string
		again   time.Time
	}{
		"idle goes after its timeout": {
			version: Version{Limits: limits(0, 9), Ready: []Instance{idle("a", 59), idle("b", 60)}}, want: []string{"b"}, again: in(1),
		},
		"in use is not idle": {
			version: Version{Limits: limits(0, 9), Ready: []Instance{busy("a")}},
		},
		"the minimum stays, latest used first": {
			version: Version{Limits: limits(1, 9), Ready: []Instance{idle("a", 70), idle("b", 90)}}, want: []string{"b"},
		},
		"held instances do not idle": {
			version: Version{Standing: Prepared, Limits: limits(0, 9), Held: 1, Ready: []Instance{idle("a", 600)}},
		},
		"a retained version idles to zero": {
			version: Version{Standing: Retained, Limits: limits(1, 9), Ready: []Instance{idle("a", 60)}}, want: []string{"a"},
		},
		"a lowered maximum applies at once": {
			version: Version{Limits: limits(0, 1), Demand: 100, Ready: []Instance{busy("a"), busy("b")}}, want: []string{"a"},
		},
		"stale serves until one is fresh": {
			version: Version{Limits: limits(0, 9), Ready: []Instance{stale("a"), stale("b")}}, again: in(60),
		},
		"stale goes one for one": {
			version: Version{Limits: limits(2, 9), Ready: []Instance{busy("new"), stale("a"), stale("b")}}, want: []string{"a"},
		},
		"unlisted goes, even in use": {
			version: Version{Standing: Unlisted, Limits: limits(1, 9), Demand: 1, Ready: []Instance{busy("a")}}, want: []string{"a"},
		},
		"unlisted stays while requests wait": {
			version: Version{Standing: Unlisted, Limits: limits(0, 1), Demand: 51, Ready: []Instance{busy("a")}},
		},
		"unlisted stays a moment after its load": {
			version: Version{Standing: Unlisted, Limits: limits(0, 9), Ready: []Instance{{ID: "a", Loaded: now, LastUsed: now}}}, again: in(5),
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, again := tc.version.Reap(now); !slices.Equal(got, tc.want) || !again.Equal(tc.again) {
				t.Errorf("got %v and again at %v, want %v and %v", got, again, tc.want, tc.again)
			}
		})
	}
}

func TestWarmAhead(t *testing.T) {
	for name, tc := range map[string]struct {
		old  Version
		want int
	}{
		"none for a cold version":     {Version{}, 0},
		"one for a cold start":        {Version{Demand: 1}, 1},
		"one for an idle version":     {Version{Ready: []Instance{idle("a", 30), idle("b", 30)}}, 1},
		"one for each lately used":    {Version{Ready: []Instance{busy("a"), idle("b", 1), idle("c", 30)}}, 2},
		"no more than fit beside all": {Version{Ready: slices.Repeat([]Instance{busy("a")}, 12)}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			if got := tc.old.WarmAhead(limits(0, 12), now); got != tc.want {
				t.Errorf("got %d, want %d", got, tc.want)
			}
		})
	}
}
