package loop

import (
	"context"
	"sync"
)

// Workers runs at most one worker for each key. A worker is any value, with a
// function that runs in a goroutine. The zero Workers is ready, and safe for concurrent use.
type Workers[K comparable, W any] struct {
	mu sync.Mutex
	// latest holds each key's last worker, until that has been stopped and has returned.
	latest  map[K]*worker[W]
	running sync.WaitGroup
}

type worker[W any] struct {
	value   W
	cancel  context.CancelFunc
	stopped bool
	done    chan struct{}
}

// Start makes value the key's worker. It stops the one before, and calls run only once that
// has returned, so that two never work on one key. It does not block.
//
// A worker whose run returns by itself stays the key's worker, until it is stopped or replaced.
func (ws *Workers[K, W]) Start(ctx context.Context, key K, value W, run func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	next := &worker[W]{value: value, cancel: cancel, done: make(chan struct{})}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.latest == nil {
		ws.latest = map[K]*worker[W]{}
	}
	before := ws.latest[key]
	ws.latest[key] = next
	if before != nil {
		before.cancel()
	}
	ws.running.Go(func() {
		defer close(next.done)
		if before != nil {
			<-before.done
		}
		run(ctx)
	})
}

// Stop cancels a key's worker, if it has one. The channel is closed once that has returned.
func (ws *Workers[K, W]) Stop(key K) <-chan struct{} {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	forgotten := make(chan struct{})
	w := ws.latest[key]
	if w == nil {
		close(forgotten)
		return forgotten
	}
	w.stopped = true
	w.cancel()
	go func() {
		defer close(forgotten)
		<-w.done
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if ws.latest[key] == w {
			delete(ws.latest, key)
		}
	}()
	return forgotten
}

// Keep stops the workers whose keys are not wanted.
func (ws *Workers[K, W]) Keep(wanted func(K) bool) {
	for key := range ws.All() {
		if !wanted(key) {
			ws.Stop(key)
		}
	}
}

// Get returns a key's worker, unless that has been stopped.
func (ws *Workers[K, W]) Get(key K) (value W, ok bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.latest[key]; w != nil && !w.stopped {
		return w.value, true
	}
	return value, false
}

// Busy reports whether a key has a worker, even one that has been stopped and has yet to return.
func (ws *Workers[K, W]) Busy(key K) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.latest[key] != nil
}

// All returns a copy of the workers that have not been stopped.
func (ws *Workers[K, W]) All() map[K]W {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	all := make(map[K]W, len(ws.latest))
	for key, w := range ws.latest {
		if !w.stopped {
			all[key] = w.value
		}
	}
	return all
}

// Wait returns once every worker has. Their context must end for that.
func (ws *Workers[K, W]) Wait() { ws.running.Wait() }
