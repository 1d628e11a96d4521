package trigger

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
)

// turns lets a call have its function to itself, as far as this Loop's calls go. When an instance
// dies, all of its calls are suspects. Trying each alone finds the one that kills, and spares the others.
type turns struct {
	mu        sync.Mutex
	functions map[types.NamespacedName]*turn
}

type turn struct {
	// places is taken whole by a call that goes alone.
	places *semaphore.Weighted
	users  int
}

const allPlaces = math.MaxInt32

// take waits for a call's turn.
func (t *turns) take(ctx context.Context, function types.NamespacedName, alone bool) (leave func(), err error) {
	t.mu.Lock()
	shared := t.functions[function]
	if shared == nil {
		if t.functions == nil {
			t.functions = map[types.NamespacedName]*turn{}
		}
		shared = &turn{places: semaphore.NewWeighted(allPlaces)}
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
