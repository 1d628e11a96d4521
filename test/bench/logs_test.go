package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// printingHandler prints as many lines of 100 bytes as the query asks for.
const printingHandler = `const line = "GET /orders/1234 took 12 ms for customer 5678 ".padEnd(99, ".") + "\n";
module.exports = ({request}) => {
	if (request.query.lines > 0) console.log(line.repeat(request.query.lines).slice(0, -1));
	return {status: 200};
};`

// BenchmarkLogs measures what printing costs a function, how fast lines are stored, and how long
// it takes to find one request's lines in a full store.
func BenchmarkLogs(b *testing.B) {
	harness.NotOnCluster(b)
	const functions, linesPerRequest, requests = 8, 5000, 1400 // That is about 1 GiB, with times and marks.
	repo := gitserver.New(b)
	specs := harness.Environment("node")
	for i := range functions {
		specs += harness.Function(fmt.Sprint("f", i), "node", "print.js")
	}
	repo.Write("app.yaml", specs)
	repo.Write("print.js", printingHandler)
	up := serve(b, repo)
	awaitQuiet(b, up)

	for _, lines := range []int{1, 10} {
		var printing, ratios []float64
		for range 3 {
			printing = append(printing, load(b, fmt.Sprint(up.URL, "/f0?lines=", lines), 32).rate)
			ratios = append(ratios, printing[len(printing)-1]/load(b, up.URL+"/f0?lines=0", 32).rate)
		}
		goal := map[int]float64{1: 0.7, 10: 0.5}[lines]
		report(median(ratios) >= goal, fmt.Sprint(goal, " or more"), "%d lines for each request: %.0f requests/s, %.2f of the rate with none",
			lines, median(printing), median(ratios))
	}

	id := func(n int) string { return fmt.Sprintf("%032x", n) }
	before := cpuTime(b, up)
	took := timed(func() {
		for n := range requests {
			up.Get(fmt.Sprintf("/f%d?lines=%d", n%functions, linesPerRequest), "X-Request-Id", id(n))
		}
		up.AwaitOutput([]string{"logs", "--tail", "1", "-o", "json"}, id(requests-1))
	})
	gaps := strings.Count(up.Run("logs", "--search", "lines are missing").Want(b, 0), "\n")
	const lines = linesPerRequest * requests
	report(gaps == 0, "no gap", "a flood from %d functions: %.0f lines/s with %d gaps, %v of gitfn's CPU for each line, and %d MiB of memory at most",
		functions, lines/took.Seconds(), gaps, (cpuTime(b, up)-before)/lines, peakMemory(b, up))

	up.Get("/f3?lines=2", "X-Request-Id", "wanted")
	awaitQuiet(b, up)
	store := filepath.Join(up.Data, "storage/objects/logs")
	grep := func() harness.Result {
		return harness.Run(b, exec.Command(need.Tool(b, "grep"), "-rcF", "wanted", store))
	}
	poll.Until(b, "the lines are on the disk", func() bool { return grep().Code == 0 })
	size := strings.Fields(harness.Run(b, exec.Command(need.Tool(b, "du"), "-sm", store)).Want(b, 0))[0]
	var searches, greps, tails []time.Duration
	for range 5 {
		searches = append(searches, timed(func() { up.Run("logs", "--request", "wanted").Want(b, 0, "f3 | GET") }))
		greps = append(greps, timed(func() { grep().Want(b, 0) }))
		tails = append(tails, timed(func() { up.Run("logs", "--tail", "1000").Want(b, 0) }))
	}
	ratio := median(searches).Seconds() / median(greps).Seconds()
	report(ratio <= 3, "3 or less", "--request in %s MiB of logs: %s, %.1f times grep's %s; --tail 1000: %s",
		size, ms(median(searches)), ratio, ms(median(greps)), ms(median(tails)))
}
