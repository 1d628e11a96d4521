package harness

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/poll"
)

// Up is a `gitfn up`, with a data directory and ports of its own.
type Up struct {
	*Site
	// Args follows `gitfn up`, and Env is added to its environment. Both can be changed between starts.
	Args, Env []string
	// Launch, if set, can change the command of each start.
	Launch func(*exec.Cmd)
	Data   string
	// Shared is a folder that functions may write to and previews may read, or empty for none. By default it
	// holds each of the test's temporary folders. The data directory and the git source stay closed.
	Shared string
	// AdminURL, like URL, is that of the current run.
	AdminURL string

	cmd    *exec.Cmd
	exited chan struct{}

	mu  sync.Mutex
	log strings.Builder
	// act is called once, when the log shows cue.
	cue string
	act func()
}

// New returns an Up that has not been started. On a cluster, it skips the test.
func New(t testing.TB, args ...string) *Up {
	NotOnCluster(t)
	return NewAnywhere(t, args...)
}

// NewAnywhere is New for a test that needs an Up beside a cluster.
func NewAnywhere(t testing.TB, args ...string) *Up {
	u := &Up{Site: &Site{t: t, home: t.TempDir(), Namespace: "default"}, Args: args}
	if _, isBenchmark := t.(*testing.B); !isBenchmark {
		u.Shared = filepath.Dir(u.home)
	}
	u.Data = filepath.Join(u.home, "data")
	u.env, u.kubeconfig = []string{"GITFN_DATA=" + u.Data}, filepath.Join(u.Data, "kubeconfig")
	u.metrics = func() string { return u.Get(u.AdminURL + "/metrics").Body }
	t.Cleanup(func() {
		if u.cmd != nil {
			u.Kill()
		}
		if log := u.Log(); t.Failed() {
			t.Logf("gitfn up said, at the end:\n%s", log[max(0, len(log)-32<<10):])
		}
	})
	return u
}

// Start is New and then Start.
func Start(t testing.TB, args ...string) *Up {
	t.Helper()
	return New(t, args...).Start()
}

var addresses = regexp.MustCompile(`functions +(\S+)\n +admin +(\S+)\n`)

// Start starts gitfn, and returns once it listens.
func (u *Up) Start() *Up {
	u.t.Helper()
	from := len(u.Log())
	cmd, exited := u.Command(slices.Concat([]string{"up", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}, u.Args)...), make(chan struct{})
	if u.Shared != "" {
		cmd.Args = append(cmd.Args, "--allow-read", u.Shared, "--allow-write", u.Shared)
	}
	cmd.Env = append(cmd.Env, u.Env...)
	cmd.Stdout, cmd.Stderr = logWriter{u}, logWriter{u}
	if u.Launch != nil {
		u.Launch(cmd)
	}
	if err := cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	u.cmd, u.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Exit reads the outcome.
	}()
	poll.Until(u.t, "gitfn listens", func() bool {
		found := addresses.FindStringSubmatch(u.Log()[from:])
		if found != nil {
			u.URL, u.AdminURL = found[1], found[2]
		} else if u.HasExited() {
			u.t.Fatal("gitfn up exited")
		}
		return found != nil
	})
	return u
}

type logWriter struct{ *Up }

func (w logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cue != "" && strings.Contains(string(p), w.cue) {
		w.cue = ""
		w.act()
	}
	return w.log.Write(p)
}

// Log returns what all runs have printed.
func (u *Up) Log() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.log.String()
}

// PID returns the current run's process ID.
func (u *Up) PID() int { return u.cmd.Process.Pid }

// Signal signals the current run, if it still runs.
func (u *Up) Signal(signal os.Signal) { _ = u.cmd.Process.Signal(signal) }

// HasExited reports whether the current run has ended.
func (u *Up) HasExited() bool {
	select {
	case <-u.exited:
		return true
	default:
		return false
	}
}

// Exit waits for the current run to end, and returns its exit code.
func (u *Up) Exit() int {
	u.t.Helper()
	poll.Until(u.t, "gitfn exits", u.HasExited)
	return u.cmd.ProcessState.ExitCode()
}

// Kill is kill -9.
func (u *Up) Kill() {
	u.Signal(syscall.SIGKILL)
	<-u.exited
}

// KillAt arranges for a kill -9 the moment that the log shows text.
func (u *Up) KillAt(text string) { u.At(text, func() { u.Signal(syscall.SIGKILL) }) }

// At arranges for act to be called the moment that the log shows text. The log waits for it.
func (u *Up) At(text string, act func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cue, u.act = text, act
}

// Stop sends SIGTERM, and checks that gitfn exits with 0.
func (u *Up) Stop() {
	u.t.Helper()
	u.Signal(syscall.SIGTERM)
	if code := u.Exit(); code != 0 {
		u.t.Fatalf("gitfn up exited with %d after SIGTERM", code)
	}
}

// AwaitReady returns once /readyz gives 200.
func (u *Up) AwaitReady() *Up {
	u.t.Helper()
	poll.Until(u.t, "gitfn is ready", func() bool { return u.Get(u.AdminURL+"/readyz").Status == http.StatusOK })
	return u
}
