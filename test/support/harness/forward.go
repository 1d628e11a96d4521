package harness

import (
	"bufio"
	"io"
	"os/exec"
	"strings"

	"gitfn.dev/gitfn/test/support/need"
)

// ForwardAdmin returns a URL of the cluster's admin listener, which lasts until the test ends.
func (c *Cluster) ForwardAdmin() string {
	c.t.Helper()
	cmd := exec.Command(need.Tool(c.t, "kubectl"), "--kubeconfig", c.kubeconfig, "--namespace", System,
		"port-forward", "--address", "127.0.0.1", "deployment/gitfn-reconciler", ":8889")
	output, err := cmd.StdoutPipe()
	c.check(err)
	c.check(cmd.Start())
	c.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	line, err := bufio.NewReader(output).ReadString('\n') // Forwarding from 127.0.0.1:PORT -> 8889
	c.check(err)
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return "http://" + strings.Fields(line)[2]
}
