package proxy

import (
	"runtime"
	"sync/atomic"
)

const (
	// maxInVain is how many writes in a row may yield with no other write coming meanwhile.
	maxInVain = 8
	// After that, only one write in retryEvery yields, to notice when the load is back.
	retryEvery = 61
)

// These count for the whole process, as all its requests share one scheduler.
var writes, inVain atomic.Int64

// yieldToOtherWrites lets the other requests get as far as their writes too. Their peer then wakes
// once for all of them. With few requests, a yield only wakes another thread, and delays its own.
func yieldToOtherWrites() {
	own := writes.Add(1)
	if inVain.Load() >= maxInVain && own%retryEvery != 0 {
		return
	}
	runtime.Gosched()
	if writes.Load() == own {
		inVain.Add(1)
	} else {
		inVain.Store(0)
	}
}
