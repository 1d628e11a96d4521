package threads

import (
	"testing"

	"gitfn.dev/gitfn/runtime/internal/procfs"
)

func TestReservedThreadsStayAndAreUsedAgain(t *testing.T) {
	const spares = 100
	count := func() int { return len(procfs.Numbers("/proc/self/task")) }
	Reserve(spares)
	reserved := count()
	if reserved < spares {
		t.Fatalf("there are %d threads, want at least %d", reserved, spares)
	}
	Reserve(spares / 4)
	if now := count(); now != reserved {
		t.Errorf("there were %d threads, and are %d after a quarter of them were used", reserved, now)
	}
}
