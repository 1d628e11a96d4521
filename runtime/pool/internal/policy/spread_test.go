package policy

import (
	"slices"
	"testing"

	"gitfn.dev/gitfn/runtime/internal/backend"
)

func TestSpread(t *testing.T) {
	full := func(instances int, idle float64) []backend.CoreUse {
		return slices.Repeat([]backend.CoreUse{{Busiest: 0.97, All: 1.1, Idle: idle}}, instances)
	}
	for name, tc := range map[string]struct {
		cores int
		uses  []backend.CoreUse
		want  int
	}{
		"one full thread beside an idle core": {2, full(1, 0.9), 2},
		"it doubles at most":                  {16, full(3, 12), 6},
		"only what is idle is taken":          {16, full(6, 2.1), 8},
		"the cores are full":                  {8, full(3, 0.1), 3},
		"the idle cores are not gitfn's":      {4, full(3, 60), 4},
		"the thread has time left":            {8, []backend.CoreUse{{Busiest: 0.7, All: 0.9, Idle: 7}}, 0},
		"the code uses several cores itself":  {8, []backend.CoreUse{{Busiest: 1, All: 2, Idle: 6}}, 0},
		"one instance has time left":          {8, append(full(2, 5), backend.CoreUse{Busiest: 0.2, All: 0.2, Idle: 5}), 0},
		"nothing can be measured":             {8, make([]backend.CoreUse, 1), 0},
	} {
		if got := Spread(tc.cores, tc.uses); got != tc.want {
			t.Errorf("%s: got %d instances, want %d", name, got, tc.want)
		}
	}
}
