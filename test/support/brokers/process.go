package brokers

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/poll"
)

// startServer runs a server with its output in dir, and returns once ready does.
// The function that it returns asks the server to stop, and waits until it has.
func startServer(t testing.TB, cmd *exec.Cmd, dir string, ready func() bool) (stop func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, filepath.Base(cmd.Path)+".log"))
	must(t, err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait()
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-ended
	}
	t.Cleanup(stop)
	poll.Until(t, cmd.Path+" answers", func() bool {
		select {
		case <-ended:
			output, _ := os.ReadFile(log.Name())
			t.Fatalf("%s has ended:\n%s", cmd.Path, output)
		default:
		}
		return ready()
	})
	return stop
}
