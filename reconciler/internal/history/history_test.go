package history

import (
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestFlipKeepsTheLastReleasesAndThoseStillRetained(t *testing.T) {
	for pause, want := range map[time.Duration]int{time.Hour: keptReleases - 1, 2 * time.Second: 31, time.Millisecond: maxRetained} {
		spec, now := v1.ChannelSpec{Candidate: &v1.ReleaseReference{}}, time.Now()
		for n := 1; n <= 100; n++ {
			now = now.Add(pause)
			Flip(&spec, v1.ReleaseReference{Name: strconv.Itoa(n)}, now)
		}
		if spec.Sequence != 100 || spec.Serving[0].Name != "100" || spec.Candidate != nil || len(spec.Replaced) != want || spec.Replaced[0].Name != "99" {
			t.Errorf("a flip every %v: %d replaced, want %d: %+v", pause, len(spec.Replaced), want, spec)
		}
	}
}

func TestFlipBackNamesEachReleaseOnce(t *testing.T) {
	var spec v1.ChannelSpec
	for _, name := range []string{"a", "b", "a"} {
		Flip(&spec, v1.ReleaseReference{Name: name}, time.Now())
	}
	if spec.Sequence != 3 || len(spec.Replaced) != 1 || spec.Replaced[0].Name != "b" {
		t.Errorf("%+v", spec)
	}
}

func TestRollbacksGoEverFurtherBack(t *testing.T) {
	var spec v1.ChannelSpec
	for _, name := range []string{"a", "b", "c", "d"} {
		Flip(&spec, v1.ReleaseReference{Name: name}, time.Now())
	}
	marks := func() (text string) {
		for _, r := range spec.Replaced {
			text += r.Name + map[bool]string{true: "!"}[r.RolledBack]
		}
		return spec.Serving[0].Name + " " + text
	}
	for _, step := range [][2]string{{"b", "b d!c!a"}, {"d", "d bc!a"}, {"a", "a d!b!c!"}} {
		FlipBack(&spec, step[0], time.Now())
		if got := marks(); got != step[1] {
			t.Errorf("after a rollback to %s: %q, want %q", step[0], got, step[1])
		}
	}
}

func TestFailedCanariesPushNoReleaseOutOfTheHistory(t *testing.T) {
	var spec v1.ChannelSpec
	now := time.Now()
	for n := range 40 {
		now = now.Add(time.Hour)
		if reference := (v1.ReleaseReference{Name: strconv.Itoa(n)}); n < 20 {
			Flip(&spec, reference, now)
		} else {
			spec.Candidate, spec.CanaryWeight = &reference, 10
			Withdraw(&spec, "it failed", now)
		}
	}
	var names []string
	for _, r := range spec.Replaced {
		names = append(names, r.Name)
	}
	if got, want := strings.Join(names, " "), "39 38 37 18 17 16 15 14 13 12 11 10"; got != want || spec.CanaryWeight != 0 || spec.Sequence != 40 {
		t.Errorf("replaced %s, want %s: %+v", got, want, spec)
	}
}
