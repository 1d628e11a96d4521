package proxy

// Under load, a write first lets the other requests get as far as their writes too. Their peer then
// wakes once for all of them. That is paused while it does harm:
//
//   - With few requests, a yield only wakes another thread, and delays its own request.
//   - Large answers that wait for each other fall out of the processor's cache.

import (
	"runtime"
	"sync/atomic"
)

const (
	// pauseAfter is how many writes in a row may yield with no other write coming meanwhile.
	pauseAfter = 8
	// During a pause, one write in retryEvery yields, to notice when the load is back.
	retryEvery = 61
)

// These count for the whole process, as all its requests share one scheduler.
var writes, yieldsInVain atomic.Int64

// yieldBeforeWrite is called before a write of that many bytes.
func yieldBeforeWrite(size int) {
	if size > oneWrite {
		yieldsInVain.Store(pauseAfter)
		return
	}
	own := writes.Add(1)
	if yieldsInVain.Load() >= pauseAfter && own%retryEvery != 0 {
		return
	}
	runtime.Gosched()
	if writes.Load() == own {
		yieldsInVain.Add(1)
	} else {
		yieldsInVain.Store(0)
	}
}
