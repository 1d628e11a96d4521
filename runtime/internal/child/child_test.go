package child

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// TestMain lets the test binary play gitfn: it starts a family, prints its
// folder and the IDs, and ignores Ctrl-C as if it were draining.
func TestMain(m *testing.M) {
	if os.Getenv("PLAY_GITFN") == "" {
		os.Exit(m.Run())
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	s, err := NewSupervisor()
	if err != nil {
		panic(err)
	}
	script := `sleep 600 & echo "$FOLDER" $$ $!; wait`
	if _, err := exec.LookPath("setsid"); err == nil && runtime.GOOS == "linux" {
		script = `sleep 600 & first=$!; setsid sleep 600 & echo "$FOLDER" $$ $first $!; wait`
	}
	command := shell(script)
	command.Stdout, command.Env = os.Stdout, append(os.Environ(), "FOLDER="+s.TempDir(), "HOME="+s.TempDir()+"/home")
	if _, err := s.Unconfined().Start(command); err != nil {
		panic(err)
	}
	fmt.Println("started")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func shell(script string) Command {
	return Command{Args: []string{"/bin/sh", "-c", script}, Env: os.Environ()}
}

func alive(pid string) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
	return len(state) > 0 && !bytes.Contains(state, []byte("Z"))
}

func awaitEnd(t *testing.T, pids ...string) {
	t.Helper()
	for _, pid := range pids {
		poll.Until(t, "process "+pid+" has ended", func() bool { return !alive(pid) })
	}
}

func TestNothingOutlivesKill(t *testing.T) {
	need.Tool(t, "ps")
	for name, sign := range map[string]int{"of gitfn": 1, "of its process group": -1} {
		t.Run(name, func(t *testing.T) {
			gitfn := exec.Command(os.Args[0])
			gitfn.Env, gitfn.SysProcAttr = append(os.Environ(), "PLAY_GITFN=1"), &syscall.SysProcAttr{Setpgid: true}
			input, _ := gitfn.StdinPipe()
			defer input.Close()
			output, _ := gitfn.StdoutPipe()
			if err := gitfn.Start(); err != nil {
				t.Fatal(err)
			}
			var fields []string
			for lines, n := bufio.NewScanner(output), 0; n < 2 && lines.Scan(); n++ {
				if lines.Text() != "started" {
					fields = strings.Fields(lines.Text())
				}
			}
			if len(fields) < 3 {
				t.Fatalf("read %q, want a folder and process IDs", fields)
			}
			folder, family := fields[0], fields[1:]

			// A terminal sends Ctrl-C to the whole group.
			_ = syscall.Kill(-gitfn.Process.Pid, syscall.SIGINT)
			// The children must not die, so there is nothing to wait for.
			time.Sleep(100 * time.Millisecond)
			for _, pid := range family {
				if !alive(pid) {
					t.Errorf("Ctrl-C has ended process %s", pid)
				}
			}

			_ = syscall.Kill(sign*gitfn.Process.Pid, syscall.SIGKILL)
			_ = gitfn.Wait()
			awaitEnd(t, family...)
			poll.Until(t, folder+" is removed", func() bool {
				_, err := os.Stat(folder)
				return errors.Is(err, fs.ErrNotExist)
			})
		})
	}
}

func newSupervisor(t *testing.T) *Supervisor {
	need.Tool(t, "ps")
	s, err := NewSupervisor()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// startFamily runs a shell that starts a grandchild, and then the rest.
func startFamily(t *testing.T, s *Supervisor, rest string) (p *Process, grandchild string) {
	command := shell("sleep 600 & echo $!; " + rest)
	output, writer := io.Pipe()
	command.Stdout = writer
	p, err := s.Unconfined().Start(command)
	if err == nil {
		_, err = fmt.Fscan(output, &grandchild)
	}
	if err != nil {
		t.Fatal(err)
	}
	return p, grandchild
}

func TestWaitEndsTheGroup(t *testing.T) {
	s := newSupervisor(t)
	exits, grandchild := startFamily(t, s, "exit 3")
	if err := exits.Wait(t.Context()); fmt.Sprint(err) != "exit status 3" {
		t.Errorf("Wait: %v", err)
	}
	awaitEnd(t, grandchild)

	hangs, grandchild := startFamily(t, s, "wait")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := hangs.Wait(ctx); fmt.Sprint(err) != "signal: killed" {
		t.Errorf("Wait: %v", err)
	}
	awaitEnd(t, grandchild)
}

func TestChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	s := newSupervisor(t)
	children, started := s.Unconfined(), make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with this goroutine.
		_, err := children.Start(shell("sleep 600"))
		started <- err
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	// The child must not die, so there is nothing to wait for.
	time.Sleep(100 * time.Millisecond)
	if roots := children.Roots(); len(roots) != 1 || !alive(fmt.Sprint(roots[0])) {
		t.Error("the child has died with the thread")
	}
}

func TestCloseCleansUpEvenIfTheJanitorWasKilled(t *testing.T) {
	s := newSupervisor(t)
	_, before := startFamily(t, s, "wait")
	_ = s.janitor.cmd.Process.Kill()
	awaitEnd(t, fmt.Sprint(s.janitor.cmd.Process.Pid))
	dropped, _ := startFamily(t, s, "exit")
	_, after := startFamily(t, s, "wait")
	if err := errors.Join(dropped.Wait(t.Context()), s.Close()); err != nil {
		t.Error(err)
	}
	awaitEnd(t, before, after)
	if _, err := s.Unconfined().Start(shell("true")); err == nil {
		t.Error("started a child after Close")
	}
}
