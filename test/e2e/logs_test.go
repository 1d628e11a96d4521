package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestFullLogCostsWritesInProportionToNewLines(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("talk", "node", "talk.js"))
	repo.Write("talk.js", `module.exports = () => {
		console.log(("x".repeat(99) + "\n").repeat(5000));
		let ticks = 0;
		setInterval(() => console.log(("tick " + ++ticks).padEnd(99)), 1000);
		return {status: 200};
	};`)
	up := serve(t, repo)
	up.WantBody("/talk", "")

	// writtenAt returns all that gitfn has written, to files and sockets, by the time a line is stored.
	writtenAt := func(line string) (written int) {
		poll.Until(t, line+" is stored", func() bool {
			segments, _ := filepath.Glob(filepath.Join(up.Data, "storage/objects/logs/default/talk*/*"))
			return len(segments) > 0 && strings.Contains(readFile(segments[len(segments)-1]), line)
		})
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", up.PID()))
		if err != nil {
			need.Lacking(t, "/proc/PID/io")
		}
		_, rest, _ := strings.Cut(string(counters), "wchar:")
		if _, err := fmt.Sscan(rest, &written); err != nil {
			t.Fatal(err)
		}
		return written
	}
	before := writtenAt("tick 4 ")
	written := writtenAt("tick 10 ") - before
	if t.Logf("%d bytes were written for six lines", written); written > 100<<10 {
		t.Error("want far less than the log's 256 KiB")
	}
	up.Stop()
	if log := up.Start().Run("logs", "talk").Want(t, 0, "tick 1 ", "tick 10 "); len(log) < 250<<10 || len(log) > 256<<10 {
		t.Errorf("the log has %d bytes, want the last 256 KiB", len(log))
	}
}
