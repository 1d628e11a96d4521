// Package harness drives the real gitfn binary, for end-to-end tests and benchmarks.
//
// It runs `gitfn up`, unless $GITFN_CLUSTER holds the kubeconfig of a cluster where
// the chart is installed, as test/cluster/run.sh arranges.
//
// A helper that fails ends the test, and all is cleaned up when the test ends.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// patience bounds every wait.
const patience = poll.Patience

var binary string

// Main runs the tests of a package with the binary $GITFN_BINARY, or with one that it builds.
func Main(m *testing.M) {
	if !need.SlowSuite("the gitfn binary") {
		return
	}
	if binary = os.Getenv("GITFN_BINARY"); binary != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "gitfn-binary")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "gitfn")
	if output, err := exec.Command("go", "build", "-o", binary, "gitfn.dev/gitfn/cmd/gitfn").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build gitfn: %v\n%s", err, output))
	}
	m.Run()
}

// Binary returns the path of the gitfn under test.
func Binary() string { return binary }

// Path returns the path of something in this project.
func Path(parts ...string) string {
	return filepath.Join(append([]string{root()}, parts...)...)
}

var root = sync.OnceValue(func() string {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic(fmt.Sprintf("find the project: %v", err))
	}
	return filepath.Dir(string(module))
})

// Result is how a command ended.
type Result struct {
	Code int
	// Output is standard output and standard error together.
	Output string
}

// Run runs a command to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return Result{cmd.ProcessState.ExitCode(), string(output)}
}

// Want checks the exit code, and that the output has each of the texts. It returns the output.
func (r Result) Want(t testing.TB, code int, texts ...string) string {
	t.Helper()
	if r.Code != code {
		t.Fatalf("exit code %d, want %d; output:\n%s", r.Code, code, r.Output)
	}
	for _, text := range texts {
		if !strings.Contains(r.Output, text) {
			t.Fatalf("the output lacks %q:\n%s", text, r.Output)
		}
	}
	return r.Output
}
