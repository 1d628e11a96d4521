package trigger

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
)

// isolation lets a call run with no other call of this Loop to the same function. When an
// instance dies, any of its calls may be the cause. Repeating each of them alone finds that one,
// and keeps it from failing the others.
type isolation struct {
	mu        sync.Mutex
	functions map[types.NamespacedName]*functionLock
}

// functionLock is a reader-writer lock whose wait can be cancelled.
type functionLock struct {
	// places is taken whole by a call that goes alone.
	places *semaphore.Weighted
	users  int
}

const allPlaces = math.MaxInt32

// enter waits until a call may start. With alone, that is once the function has no other.
func (t *isolation) enter(
	ctx context.Context, function types.NamespacedName, alone bool,
) (leave func(), err error) {
	t.mu.Lock()
	shared := t.functions[function]
	if shared == nil {
		if t.functions == nil {
			t.functions = map[types.NamespacedName]*functionLock{}
		}
		shared = &functionLock{places: semaphore.NewWeighted(allPlaces)}
		t.functions[function] = shared
	}
	shared.users++
	t.mu.Unlock()

	forget := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(t.functions, function)
		}
	}
	places := int64(1)
	if alone {
		places = allPlaces
	}
	if err := shared.places.Acquire(ctx, places); err != nil {
		forget()
		return nil, err
	}
	return func() {
		shared.places.Release(places)
		forget()
	}, nil
}
