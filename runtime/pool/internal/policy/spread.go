package policy

import (
	"math"

	"gitfn.dev/gitfn/runtime/internal/backend"
)

// These are in cores.
const (
	// fullThread is the use at which a thread has hardly any time left.
	fullThread = 0.85
	// helperThreads is what a garbage collector and a compiler may use beside it. Code that uses
	// more spreads over the cores by itself.
	helperThreads = 0.75
	// worthInstance is the least that must be idle for one more instance to help.
	worthInstance = 0.25
)

// Spread returns how many instances a version should have on a machine with that many cores, if
// each of its instances is held back by one full thread. Otherwise it returns 0.
func Spread(cores int, uses []backend.CoreUse) int {
	// It at most doubles, since the demand may be for less than all that is idle.
	more := float64(len(uses))
	for _, use := range uses {
		if use.Busiest < fullThread || use.All-use.Busiest > helperThreads {
			return 0
		}
		more = min(more, math.Ceil(use.Idle-worthInstance))
	}
	return min(len(uses)+int(more), cores)
}
