// Package threads lets a Go program outlive a time in which the kernel gives it no new thread.
//
// A function's fork loop can use up the machine's processes before the watchdog stops it. Go's
// runtime starts threads as it needs them, and crashes the program if it is refused one.
package threads

import (
	"runtime"
	"sync"
)

// Reserve returns once this process has that many idle threads. Go keeps
// those for ever, and uses them before it asks for more.
func Reserve(count int) {
	var locked, released sync.WaitGroup
	locked.Add(count)
	for range count {
		released.Go(func() {
			runtime.LockOSThread() // No other goroutine can use this thread meanwhile.
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
}
