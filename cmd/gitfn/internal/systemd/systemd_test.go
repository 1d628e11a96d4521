package systemd

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/need"
)

func TestSystemdReadsTheUnitAsItIsMeant(t *testing.T) {
	analyze, dir := need.Tool(t, "systemd-analyze"), t.TempDir()
	program, file := filepath.Join(dir, "my 100% $gitfn"), filepath.Join(dir, "gitfn.service")
	unit, err := Unit("gitfn",
		[]string{program, "up", "a b", `--x=\"%h"`, "--y=$HOME", "--z=1\nUser=root"},
		[]string{"/a b", "/bin"})
	if err != nil || os.WriteFile(program, []byte("#!/bin/sh\n"), 0o700) != nil ||
		os.WriteFile(file, []byte(unit), 0o644) != nil {
		t.Fatal("cannot write the unit:", err)
	}
	if output, err := exec.Command(analyze, "verify", file).CombinedOutput(); err != nil ||
		strings.Contains(string(output), "gitfn.service") {
		t.Fatalf("%v: %s", err, output)
	}
	// At this level it prints what it has parsed, quoted in its own way. $$ becomes $
	// only as the command starts.
	dump := exec.Command(analyze, "verify", file)
	dump.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug")
	output, _ := dump.Output()
	for _, want := range []string{
		`up "a b" "--x=\\\"%h\"" "--y=\$\$HOME" "--z=1\nUser=root"`, "Environment: PATH=/a b:/bin", "User: gitfn",
	} {
		if !strings.Contains(string(output), want) {
			t.Errorf("systemd's reading lacks %s:\n%s", want, output)
		}
	}
}

func TestSystemdReadsTheSocketUnit(t *testing.T) {
	analyze, dir := need.Tool(t, "systemd-analyze"), t.TempDir()
	service, serviceErr := Unit("gitfn", []string{"/bin/true"}, []string{"/bin"})
	socket, socketErr := SocketUnit([]Address{{Value: ":443"}, {Value: "[::1]:8889"}, {Value: "192.0.2.1:http"}})
	serviceFile, socketFile := filepath.Join(dir, "shop.service"), filepath.Join(dir, "shop.socket")
	err := errors.Join(serviceErr, socketErr, os.WriteFile(serviceFile, []byte(service), 0o644),
		os.WriteFile(socketFile, []byte(socket), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	dump := exec.Command(analyze, "verify", serviceFile, socketFile)
	dump.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug")
	output, err := dump.Output()
	for _, want := range []string{
		"ListenStream: [::]:443", "ListenStream: [::1]:8889", "ListenStream: 192.0.2.1:80",
		"Triggers: shop.service", "Wants: shop.socket", "Delegate: yes", "OOMPolicy: continue",
		"TimeoutStopSec: infinity",
		// With this, a user namespace could not mount a /proc of its own.
		"ProtectKernelTunables: no",
	} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Errorf("systemd's reading lacks %s (%v):\n%s", want, err, output)
		}
	}
}
