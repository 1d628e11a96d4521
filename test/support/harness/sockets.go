package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
)

// HoldSockets opens ports on loopback that stay open from run to run, and passes them to each as
// systemd does. They go to the public listener, the admin listener, and that for plain HTTP.
func (u *Up) HoldSockets(count int) (addresses []string) {
	u.t.Helper()
	var files []*os.File
	for range count {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			u.t.Fatal(err)
		}
		defer listener.Close()
		file, err := listener.File()
		if err != nil {
			u.t.Fatal(err)
		}
		u.t.Cleanup(func() { file.Close() })
		files, addresses = append(files, file), append(addresses, listener.Addr().String())
	}
	u.Launch = func(cmd *exec.Cmd) {
		// Only the new process itself knows its ID in time.
		script := fmt.Sprintf(`LISTEN_PID=$$ LISTEN_FDS=%d exec "$0" "$@"`, count)
		cmd.Path, cmd.Args, cmd.ExtraFiles = "/bin/sh", append([]string{"sh", "-c", script}, cmd.Args...), files
	}
	return addresses
}
