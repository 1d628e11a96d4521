package process

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/runtime/internal/cgroup"
	"gitfn.dev/gitfn/runtime/internal/languages/binary"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// What a small instance takes, with its sandbox.
const (
	memoryPerInstance = 128 << 20
	tasksPerInstance  = 20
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
	if version.Resources == nil {
		return nil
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
	// programs has a place for each such process, of which one function can take perFunction.
	programs    *semaphore.Weighted
	perFunction int64

	mu     sync.Mutex
	shares map[string]*share
}

// share is one function's part of the programs. It exists while any request holds or awaits it.
type share struct {
	*semaphore.Weighted
	users int
}

// programPatience is how long a request waits for a place. Its timeout runs meanwhile.
const programPatience = 5 * time.Second

func newBounds(maxPrograms int) *bounds {
	if maxPrograms == 0 {
		maxPrograms = DefaultMaxInstances()
	}
	return &bounds{
		machine: watchdog.Measure(), shares: map[string]*share{},
		programs: semaphore.NewWeighted(int64(maxPrograms)), perFunction: int64(maxPrograms - maxPrograms/4),
	}
}

// tasksPerSandbox is far above what a browser or a compiler needs, and ends a fork loop.
func (b *bounds) tasksPerSandbox() int { return int(min(4096, max(b.machine.Tasks/4, 64))) }

// delegate leaves the watchdog, which can say why, the time to act before the kernel does.
func (b *bounds) delegate() (*cgroup.Tree, error) {
	return cgroup.Delegate(b.machine.Memory-b.machine.MemoryReserve()/2, b.machine.Tasks-b.machine.TaskReserve()/2)
}

// admitProgram waits until a function may start one more program. The error is binary.ErrBusy.
func (b *bounds) admitProgram(ctx context.Context, function string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, programPatience)
	defer cancel()
	own, leave := b.join(function)
	if own.Acquire(ctx, 1) == nil {
		if b.programs.Acquire(ctx, 1) == nil {
			return func() {
				b.programs.Release(1)
				own.Release(1)
				leave()
			}, nil
		}
		own.Release(1)
	}
	leave()
	return nil, binary.ErrBusy
}

func (b *bounds) join(function string) (own *share, leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shares[function] == nil {
		b.shares[function] = &share{Weighted: semaphore.NewWeighted(b.perFunction)}
	}
	own = b.shares[function]
	own.users++
	return own, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if own.users--; own.users == 0 {
			delete(b.shares, function)
		}
	}
}
