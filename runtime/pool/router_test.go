package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// fakeRouter is a router's side of protocol.Pool.
type fakeRouter struct {
	call   func(protocol.Instance, time.Duration) (string, error)
	urgent loop.Signal
	pool   atomic.Pointer[protocol.Pool]

	mu        sync.Mutex
	versions  map[string]*routed
	dead      []string
	endpoints map[string]protocol.Instance
	// changed is closed, and made anew, whenever a waiting request should look again.
	changed chan struct{}
	// lag delays each update.
	lag time.Duration
}

type routed struct {
	ready    []string
	inFlight map[string]int
	used     map[string]bool
	queue    []*error
}

func startRouter(ctx context.Context, pool protocol.Pool, call func(protocol.Instance, time.Duration) (string, error)) *fakeRouter {
	r := &fakeRouter{
		call: call, urgent: loop.NewSignal(), changed: make(chan struct{}),
		versions: map[string]*routed{}, endpoints: map[string]protocol.Instance{},
	}
	r.connect(ctx, pool)
	go func() {
		var next <-chan time.Time
		for {
			select {
			case <-next:
			case <-r.urgent:
			case <-ctx.Done():
				return
			}
			tap := r.report()
			_ = r.pool.Load().Tap(ctx, tap)
			if next = nil; len(tap.Versions) > 0 {
				next = time.After(250 * time.Millisecond)
			}
		}
	}()
	return r
}

// connect turns to a poolmgr, and keeps the last list until that sends one.
func (r *fakeRouter) connect(ctx context.Context, pool protocol.Pool) {
	r.pool.Store(&pool)
	go pool.Watch(ctx, func(update protocol.PoolUpdate) { r.apply(ctx, update) }) //nolint:errcheck // It ends with the test.
}

func (r *fakeRouter) version(name string) *routed {
	if r.versions[name] == nil {
		r.versions[name] = &routed{inFlight: map[string]int{}, used: map[string]bool{}}
	}
	return r.versions[name]
}

func (r *fakeRouter) wake() {
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *fakeRouter) apply(ctx context.Context, update protocol.PoolUpdate) {
	r.mu.Lock()
	lag := r.lag
	r.mu.Unlock()
	_ = sleep(ctx, lag)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range r.versions {
		if update.Full {
			v.ready = nil
		}
	}
	for _, instances := range update.Versions {
		v := r.version(instances.Version)
		v.ready = nil
		for _, i := range instances.Ready {
			v.ready, r.endpoints[i.ID] = append(v.ready, i.ID), i
		}
		if instances.Failure != "" {
			for _, waiter := range v.queue {
				*waiter = errors.New(instances.Failure)
			}
			v.queue = nil
		}
	}
	r.wake()
}

func (r *fakeRouter) report() protocol.Tap {
	r.mu.Lock()
	defer r.mu.Unlock()
	tap := protocol.Tap{Router: "router", Dead: r.dead}
	r.dead = nil
	for name, v := range r.versions {
		use := protocol.Use{Version: name, Demand: len(v.queue), Waiting: len(v.queue)}
		for id := range v.used {
			use.Used, use.Demand = append(use.Used, id), use.Demand+v.inFlight[id]
			if v.inFlight[id] == 0 {
				delete(v.used, id)
			}
		}
		if use.Demand+len(use.Used) > 0 {
			tap.Versions = append(tap.Versions, use)
		}
	}
	return tap
}

func (r *fakeRouter) ready(version string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.version(version).ready)
}

// request makes a call that takes d, and returns the instance's answer.
func (r *fakeRouter) request(version string, limits v1.Limits, d time.Duration) (string, error) {
	for {
		instance, err := r.acquire(version, limits)
		if err != nil {
			return "", err
		}
		answer, err := r.call(instance, d)
		r.mu.Lock()
		v, id := r.version(version), instance.ID
		v.inFlight[id]--
		if errors.Is(err, errRefused) {
			v.ready, r.dead = slices.DeleteFunc(v.ready, func(other string) bool { return other == id }), append(r.dead, id)
		}
		r.wake()
		r.mu.Unlock()
		if !errors.Is(err, errRefused) {
			return answer, err
		}
	}
}

func (r *fakeRouter) acquire(version string, limits v1.Limits) (protocol.Instance, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var failure error
	v := r.version(version)
	v.queue = append(v.queue, &failure)
	defer r.wake()
	defer func() { v.queue = slices.DeleteFunc(v.queue, func(other *error) bool { return other == &failure }) }()
	if len(v.used) == 0 {
		r.urgent.Raise()
	}
	for deadline, first := time.After(limits.Timeout), true; failure == nil; first = false {
		if len(v.ready) > 0 && v.queue[0] == &failure {
			id := slices.MinFunc(v.ready, func(a, b string) int { return v.inFlight[a] - v.inFlight[b] })
			if v.inFlight[id] < limits.RequestsPerInstance {
				v.inFlight[id]++
				v.used[id] = true
				return r.endpoints[id], nil
			}
		}
		if first {
			r.urgent.Raise()
		}
		changed := r.changed
		r.mu.Unlock()
		select {
		case <-changed:
			r.mu.Lock()
		case <-deadline:
			r.mu.Lock()
			return protocol.Instance{}, fmt.Errorf("no instance of %s within %v", version, limits.Timeout)
		}
	}
	return protocol.Instance{}, failure
}
