package report

import (
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestEachChangeMakesOneEvent(t *testing.T) {
	var c eventLog
	problem := func(text string) []v1.Problem { return []v1.Problem{{Message: text}} }
	preview := func(state v1.State, commit string) []v1.PreviewStatus {
		return []v1.PreviewStatus{{Branch: "try", State: state, Live: "p", Latest: commit}}
	}
	for i, step := range []struct {
		status v1.RepositoryStatus
		want   string
	}{
		{v1.RepositoryStatus{}, ""},
		{v1.RepositoryStatus{State: v1.Pending, Problems: problem("the source is empty")}, ""},
		{v1.RepositoryStatus{State: v1.Pending, Latest: "a", Live: "a"}, "Live"},
		{v1.RepositoryStatus{State: v1.Live, Latest: "a", Live: "a"}, ""},
		{v1.RepositoryStatus{State: v1.Pending, Latest: "b", Live: "a", Problems: problem("port 1")}, "Delayed"},
		{v1.RepositoryStatus{State: v1.Pending, Latest: "b", Live: "a", Problems: problem("port 2")}, ""},
		{v1.RepositoryStatus{State: v1.Pending, Latest: "b", Live: "a", Canary: &v1.CanaryStatus{Step: 1}}, "Canary"},
		{v1.RepositoryStatus{State: v1.Pending, Latest: "b", Live: "a", Canary: &v1.CanaryStatus{Step: 1, Message: "waiting"}}, ""},
		{v1.RepositoryStatus{State: v1.Pending, Latest: "b", Live: "a", Canary: &v1.CanaryStatus{Step: 2}}, "Canary"},
		{v1.RepositoryStatus{State: v1.Rejected, Latest: "b", Live: "a"}, "Rejected"},
		// A restart tries the commit again.
		{v1.RepositoryStatus{State: v1.Pending, Latest: "b"}, ""},
		{v1.RepositoryStatus{State: v1.Rejected, Latest: "b", Live: "a"}, ""},
		{v1.RepositoryStatus{State: v1.Rejected, Latest: "c", Live: "a"}, "Rejected"},
		{v1.RepositoryStatus{State: v1.Unreachable, Latest: "c", Live: "a", Problems: problem("port 1")}, "Unreachable"},
		{v1.RepositoryStatus{State: v1.Unreachable, Latest: "c", Live: "a", Problems: problem("port 2")}, ""},
		{v1.RepositoryStatus{State: v1.Held, Latest: "d", Live: "a"}, "Reachable Held"},
		{v1.RepositoryStatus{State: v1.Live, Latest: "d", Live: "d"}, "Live"},
		{v1.RepositoryStatus{State: v1.Suspended, Latest: "d", Live: "d"}, "Suspended"},
		{v1.RepositoryStatus{State: v1.Suspended, Latest: "d", Live: "a"}, "RolledBack"},
		{v1.RepositoryStatus{State: v1.Live, Latest: "d", Live: "d", Previews: preview(v1.Live, "p")}, "Resumed Live PreviewLive"},
		{v1.RepositoryStatus{State: v1.Live, Latest: "d", Live: "d", Previews: preview(v1.Pending, "p")}, ""},
		{v1.RepositoryStatus{State: v1.Live, Latest: "d", Live: "d", Previews: preview(v1.Live, "p")}, ""},
		{v1.RepositoryStatus{State: v1.Live, Latest: "d", Live: "d", Previews: preview(v1.Rejected, "q")}, "PreviewRejected"},
	} {
		var reasons []string
		for _, e := range c.update(&step.status) {
			reasons = append(reasons, e.reason)
		}
		if got := strings.Join(reasons, " "); got != step.want {
			t.Errorf("step %d, %+v: %q, want %q", i, step.status, got, step.want)
		}
	}
}
