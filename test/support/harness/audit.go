package harness

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gitfn.dev/gitfn/test/support/poll"
)

// SetFlag creates or updates a ConfigMap that examples/watch audits.
func (s *Site) SetFlag(name, value string) {
	s.t.Helper()
	const object = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "labels": {"audit": "true"}}, "data": {"is": %q}}`
	s.Kubectl(fmt.Sprintf(object, name, value), "apply", "--server-side", "--validate=false", "-f", "-").Want(s.t, 0)
}

var auditLine = regexp.MustCompile(`audit: (\w+) ConfigMap (\S+)(?: \{"is":"(\w*)"\})?`)

// WantAudit waits until examples/watch has logged as many changes as are wanted, such as
// "flag ADDED on", and checks them. They are sorted by name, and each object's stay in order.
func (s *Site) WantAudit(want ...string) {
	s.t.Helper()
	var lines [][]string
	poll.Until(s.t, fmt.Sprintf("the log has %q", want), func() bool {
		lines = auditLine.FindAllStringSubmatch(s.Run("logs", "audit").Output, -1)
		return len(lines) >= len(want)
	})
	slices.SortStableFunc(lines, func(a, b []string) int { return strings.Compare(a[2], b[2]) })
	var got []string
	for _, line := range lines {
		got = append(got, strings.TrimSpace(line[2]+" "+line[1]+" "+line[3]))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the log has %q, want %q", got, want)
	}
}
