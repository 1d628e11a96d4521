package drain

import "context"

// routerStop is the stop of a router in the same process.
type routerStop struct{ begun, ended <-chan struct{} }

type routerKey struct{}

// WithRouter returns a context for parts that stop together with their router, when ctx ends.
// stopped must be called once the router has returned.
func WithRouter(ctx context.Context) (_ context.Context, stopped func()) {
	ended := make(chan struct{})
	return context.WithValue(ctx, routerKey{}, routerStop{ctx.Done(), ended}), func() { close(ended) }
}

// AwaitRouter waits while the router of WithRouter is stopping, or until ctx ends, and reports
// whether it had to. That router gives each open call its whole timeout, so a caller should too.
func AwaitRouter(ctx context.Context) (waited bool) {
	stop, _ := ctx.Value(routerKey{}).(routerStop)
	if !isClosed(stop.begun) || isClosed(stop.ended) {
		return false
	}
	select {
	case <-stop.ended:
	case <-ctx.Done():
	}
	return true
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
