package process

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/cgroup"
	"gitfn.dev/gitfn/runtime/internal/languages/binary"
	"gitfn.dev/gitfn/runtime/internal/threads"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// What a small instance takes, with its sandbox.
const (
	memoryPerInstance = 128 << 20
	tasksPerInstance  = 27
)

// DefaultMaxInstances returns how many instances fit this machine.
func DefaultMaxInstances() int {
	machine := watchdog.Measure()
	if machine.Memory == 0 {
		return 100 // Only Linux tells its size.
	}
	return int(max(4, min(machine.Memory/memoryPerInstance, (machine.Tasks-machine.TaskReserve())/tasksPerInstance)))
}

// Warnings names the limits that nothing enforces on this machine.
func (b *Backend) Warnings(version *v1.FunctionVersionSpec) (warnings []string) {
	if backend.KindOf(version.Runtime, version.Execution) == backend.Server {
		if err := TryPrivatePorts(); errors.Is(err, ErrNoPrivatePorts) {
			warnings = append(warnings, fmt.Sprintf("others can call its server past its route's guards, as %v", err))
		}
	}
	if version.Resources == nil {
		return warnings
	}
	for _, name := range slices.Sorted(maps.Keys(version.Resources.Limits)) {
		if name != corev1.ResourceMemory {
			warnings = append(warnings, fmt.Sprintf("resources.limits.%s is not enforced by `gitfn up`", name))
		} else if !b.watchdog.Works() {
			warnings = append(warnings, "resources.limits.memory is not enforced: `gitfn up` can do that only on Linux")
		}
	}
	return warnings
}

// bounds divides the machine. poolmgr bounds the instances. But each request to a
// binary function is a process too, so those are bounded here.
type bounds struct {
	machine watchdog.Machine

	mu sync.Mutex
	// free is how many more such processes can start.
	free   int
	shares map[string]*share
	// released is closed, and replaced, whenever one has ended.
	released chan struct{}
}

// share is one owner's part of the programs. It exists while any request holds or awaits a place.
type share struct {
	// line lets one request at a time wait for a place, in the order of their arrival.
	line           *semaphore.Weighted
	users, running int
}

// programPatience is how long a request waits for a place. Its timeout runs meanwhile.
const programPatience = 5 * time.Second

func newBounds(maxPrograms int) *bounds {
	if maxPrograms == 0 {
		maxPrograms = DefaultMaxInstances()
	}
	return &bounds{
		machine: watchdog.Measure(), free: maxPrograms,
		shares: map[string]*share{}, released: make(chan struct{}),
	}
}

// tasksPerSandbox is far above what a browser or a compiler needs, and ends a fork loop.
func (b *bounds) tasksPerSandbox() int { return int(min(4096, max(b.machine.Tasks/4, 64))) }

// reserveThreads takes gitfn's own part of the machine's reserve now, before a function can.
func (b *bounds) reserveThreads() {
	const inSystemCalls = 32
	threads.Reserve(min(runtime.GOMAXPROCS(0)+inSystemCalls, int(b.machine.TaskReserve()/4)))
}

// delegate leaves the watchdog, which can say why, the time to act before the kernel does.
func (b *bounds) delegate() (*cgroup.Tree, error) {
	return cgroup.Delegate(b.machine.Memory-b.machine.MemoryReserve()/2, b.machine.Tasks-b.machine.TaskReserve()/2)
}

// admitProgram waits until an owner may start one more program. The error is binary.ErrBusy.
func (b *bounds) admitProgram(ctx context.Context, owner string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, programPatience)
	defer cancel()
	own := b.join(owner)
	if own.line.Acquire(ctx, 1) == nil {
		defer own.line.Release(1)
		for ctx.Err() == nil {
			released, taken := b.take(own)
			if taken {
				return func() { b.leave(owner, 1) }, nil
			}
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
	}
	b.leave(owner, 0)
	return nil, binary.ErrBusy
}

// take gives an owner its first place if any is free. It gets more only while it has at most three
// for each that stays free. So one alone gets three quarters, and several still leave some for the next.
func (b *bounds) take(own *share) (released <-chan struct{}, taken bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if taken = b.free > 0 && (own.running == 0 || own.running+1 <= 3*(b.free-1)); taken {
		b.free--
		own.running++
	}
	return b.released, taken
}

func (b *bounds) join(owner string) *share {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shares[owner] == nil {
		b.shares[owner] = &share{line: semaphore.NewWeighted(1)}
	}
	b.shares[owner].users++
	return b.shares[owner]
}

// leave ends a request, which has held that many places.
func (b *bounds) leave(owner string, places int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.shares[owner]
	if own.users--; own.users == 0 {
		delete(b.shares, owner)
	}
	if places > 0 {
		own.running, b.free = own.running-places, b.free+places
		close(b.released)
		b.released = make(chan struct{})
	}
}
