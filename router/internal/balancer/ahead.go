package balancer

// An instance that takes one request at a time sleeps after each, until the router has sent the
// next. For a quick request, that sleep and the wake-up cost more than the request itself. So while
// many requests wait, such an instance gets several at once, and works through them in turn.

import "time"

const (
	// quickRequest is how soon a slot must be released for its instance to get requests ahead.
	quickRequest = 8 * time.Millisecond
	// maxAhead bounds an instance's requests, with the one that it works on.
	maxAhead = 8
)

// sendAhead gives an instance that has just answered quickly its share of the waiting requests.
func (v *version) sendAhead(i *instance) {
	for i.serves() && !i.full && i.inFlight < min(maxAhead, 1+v.queue.Len()/len(v.instances)) {
		first := v.queue.Front()
		if first == nil {
			return
		}
		w := first.Value.(*waiter)
		if !w.canGoAhead || w.limits.Requests(i.concurrency) != 1 {
			return
		}
		w.isAhead = true
		v.assign(first, i.count())
	}
}
