package process_test

import (
	"testing"
	"time"

	"gitfn.dev/gitfn/runtime/internal/backend"
)

// Other tests share the cores, so this asks only for much less than the whole one that is wanted.
func TestCoreUseShowsABusyThread(t *testing.T) {
	t.Parallel()
	latch, release := newLatch(t)
	r := newMachine(t).loaded(t, file("a.py", `import os
def main(params):
    print("spinning")
    while not os.path.exists(params["latch"]): pass
    return "done"
`, ""))
	awaitUse := func(what string, holds func(backend.CoreUse) bool) {
		await(t, func() bool { return holds(r.Instance.(backend.Meter).CoreUse(t.Context(), 200*time.Millisecond)) }, "%s", what)
	}
	held := inBackground(func() { r.expect("200 done", "GET /", "", "X-Fission-Params-Latch", latch) })
	r.awaitLog("spinning", 1)
	awaitUse("one thread at work", func(use backend.CoreUse) bool {
		return use.Busiest > 0.04 && use.Busiest < 1.2 && use.All == use.Busiest
	})
	release()
	<-held
	awaitUse("no thread at work", func(use backend.CoreUse) bool { return use.All == 0 })
}
