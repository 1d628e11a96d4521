// Package limits tries each limit just under and far over, on the real binary.
//
// The system caps gitfn's memory and processor time, and ends it past either. So a
// refusal is shown to be cheap, however busy the machine is.
package limits

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

var costly = flag.Bool("costly", false, "also try the cases that take gigabytes of disk, or minutes")

func TestMain(m *testing.M) {
	// The caps are for Go's own pace of collecting.
	os.Unsetenv("GOGC")
	harness.Main(m)
}

// caps is the arguments of prlimit: bytes of memory, and seconds of the processor.
func caps() []string {
	seconds := 60
	if *costly {
		seconds = 300
	}
	return []string{fmt.Sprint("--data=", 1<<30), fmt.Sprint("--cpu=", seconds)}
}

// serve commits the work tree, and starts a capped gitfn on it. That fetches as from any git host.
func serve(t *testing.T, repo *gitserver.Repo, flags ...string) *harness.Up {
	t.Helper()
	prlimit, commit := need.Tool(t, "prlimit"), repo.CommitAndPush("First")
	up := harness.Start(t, append([]string{repo.HTTP(gitserver.HTTPOptions{}).URL, "--interval", "1h"}, flags...)...)
	harness.Run(t, exec.Command(prlimit, append(caps(), "--pid", strconv.Itoa(up.PID()))...)).Want(t, 0)
	up.Wait(commit)
	t.Cleanup(func() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", up.PID()))
		t.Logf("gitfn up at its peak: %s", regexp.MustCompile(`VmHWM:.*`).Find(status))
	})
	return up
}

func validate(t *testing.T, dir string, flags ...string) harness.Result {
	t.Helper()
	result := harness.Run(t, exec.Command(need.Tool(t, "prlimit"), slices.Concat(caps(), []string{harness.Binary(), "validate", dir}, flags)...))
	result.Output = result.Output[:min(len(result.Output), 64<<10)]
	return result
}
