package guard

import (
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// maxBudgets is the most token buckets that a router keeps.
const maxBudgets = 100_000

// budgets holds a token bucket for each caller of each route.
type budgets struct {
	mu          sync.Mutex
	byNamespace map[string]*lru.Cache
	total       int
}

func newBudgets() *budgets { return &budgets{byNamespace: map[string]*lru.Cache{}} }

// bucket returns the bucket for a key, and makes it if there is none. b.mu must be held.
func (b *budgets) bucket(namespace string, key [2]uint64, refill rate.Limit, burst int) *rate.Limiter {
	if own := b.byNamespace[namespace]; own != nil {
		if found, ok := own.Get(key); ok {
			return found.(*rate.Limiter)
		}
	}
	if b.total == maxBudgets {
		b.evict()
	}
	if b.byNamespace[namespace] == nil {
		b.byNamespace[namespace] = lru.New(maxBudgets)
	}
	bucket := rate.NewLimiter(refill, burst)
	b.byNamespace[namespace].Add(key, bucket)
	b.total++
	return bucket
}

// evict drops the least recently used bucket of the namespace that has the most. A dropped
// bucket comes back full, so a flood of callers at one tenant must not evict those of others.
func (b *budgets) evict() {
	largest, most := "", 0
	for namespace, buckets := range b.byNamespace {
		if size := buckets.Len(); size > most {
			largest, most = namespace, size
		}
	}
	b.byNamespace[largest].RemoveOldest()
	b.total--
	if most == 1 {
		delete(b.byNamespace, largest)
	}
}
