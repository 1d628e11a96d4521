// Package faults drives the real binary with clients, asynchronous calls, timers, a queue and commits,
// injects faults meanwhile, and has package history judge what was seen.
//
// The seed decides the faults, their order, their moments and the commits. The
// timing is the machine's, so a seed repeats a run's plan, and not always its outcome.
package faults

import (
	"flag"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/harness"
)

var (
	seed        = flag.Uint64("seed", 0, "repeat the run with this seed")
	soak        = flag.Duration("soak", 0, "go on for this long")
	leastFaults = flag.Int("faults", 0, "go on for at least this many faults")
	only        = flag.String("only", "", "play only the rounds whose names match this expression")
	keep        = flag.String("keep", "", "folder for the history and the log of a run that fails (default: the temporary one)")
	patience    = flag.Duration("patience", 3*time.Minute, "how long to wait for what must happen")
)

// ownMounts is set once the tests run in a mount namespace of their own.
const ownMounts = "GITFN_OWN_MOUNTS"

// TestMain moves to a mount namespace, if the system allows one. There any user can
// mount a small disk to fill, and it goes however the tests end.
func TestMain(m *testing.M) {
	if unshare, err := exec.LookPath("unshare"); err == nil && os.Getenv(ownMounts) == "" && !harness.OnCluster() {
		command := []string{unshare, "--map-root-user", "--mount"}
		if exec.Command(unshare, append(command[1:], "mount", "-t", "tmpfs", "tmpfs", os.TempDir())...).Run() == nil {
			panic(syscall.Exec(unshare, append(command, os.Args...), append(os.Environ(), ownMounts+"=true")))
		}
	}
	harness.Main(m)
}
