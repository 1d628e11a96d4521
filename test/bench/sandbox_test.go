package bench

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// BenchmarkSandbox runs one gitfn with the sandbox and one without, and calls them in turns.
func BenchmarkSandbox(b *testing.B) {
	const coldSamples, warmSamples = 41, 2001
	repo := gitserver.New(b)
	writeFunctions(repo, coldSamples, []string{"node"})
	repo.Write("shell.sh", "printf shell")
	repo.Write("environments.yaml", harness.Environment("node", "poolSize: 2", "maxPoolSize: 2")+
		harness.Environment("binary")+harness.Function("shell", "binary", "shell.sh"))
	commit := repo.CommitAndPush("First")
	confined, free := harness.Start(b, repo.Bare), harness.Start(b, repo.Bare, "--sandbox=off")
	confined.Wait(commit)
	free.Wait(commit)

	inTurns := func(samples int, call func(up *harness.Up, n int) time.Duration) (with, without time.Duration) {
		var times [2][]time.Duration
		for n := range samples {
			for i, up := range []*harness.Up{confined, free} {
				times[i] = append(times[i], call(up, n))
			}
		}
		return median(times[0]), median(times[1])
	}
	with, without := inTurns(coldSamples, func(up *harness.Up, n int) time.Duration {
		for _, up := range []*harness.Up{confined, free} {
			poll.Until(b, "the pools are full", func() bool { return up.Metric("gitfn_pool_instances", `runtime="node"`) >= 2 })
		}
		time.Sleep(50 * time.Millisecond)
		return timed(func() { up.WantBody(fmt.Sprint("/f", n), fmt.Sprint(n)) })
	})
	report(with-without <= time.Millisecond, "at most 1 ms more", "cold start in a sandbox: %s; %.2f ms more than without (%s)",
		ms(with), (with-without).Seconds()*1000, ms(without))

	for _, warm := range []struct{ name, path, body string }{{"Node", "/f0", "0"}, {"a shell script", "/shell", "shell"}} {
		with, without := inTurns(warmSamples, func(up *harness.Up, _ int) time.Duration {
			return timed(func() { up.WantBody(warm.path, warm.body) })
		})
		ratio := with.Seconds() / without.Seconds()
		report(ratio <= 1.05, "1.05", "warm request to %s in a sandbox: %d µs; %.2f of the time without", warm.name, with.Microseconds(), ratio)
	}

	rate, ratio := compareRates(b, confined.URL+"/f0", free.URL+"/f0", rounds/2)
	report(ratio >= 0.95, "0.95", "warm requests to Node in a sandbox, at 64 connections: %.0f a second; %.2f of the rate without", rate, ratio)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", confined.Descendants("gitfn-sandbox")[0]))
	check(b, err)
	_, private, _ := strings.Cut(string(status), "RssAnon:")
	fmt.Printf("        a sandbox's init takes %s KiB of memory of its own\n", strings.Fields(private)[0])
}

// BenchmarkNeighbour compares a quiet function's rate beside eight calls that spin with its rate alone.
func BenchmarkNeighbour(b *testing.B) {
	repo := gitserver.New(b)
	repo.Write("quiet.js", `module.exports = async () => ({status: 200, body: "quiet"});`)
	repo.Write("spin.py", "import time\ndef main():\n    end = time.time() + 4\n    while time.time() < end:\n        pass\n    return 'spun'\n")
	repo.Write("app.yaml", harness.Environment("node")+harness.Environment("python")+
		harness.Function("quiet", "node", "quiet.js")+harness.Function("spin", "python", "spin.py", "minInstances: 8"))
	site := harness.Deploy(b, repo)
	calls := func() (count float64) {
		for end := time.Now().Add(4 * time.Second); time.Now().Before(end); count++ {
			site.WantBody("/quiet", "quiet")
		}
		return count
	}
	calls() // V8 optimises meanwhile.
	alone := calls()
	var spinners sync.WaitGroup
	for range 8 {
		spinners.Go(func() { _, _ = harness.Send("GET", site.URL+"/spin", "") })
	}
	beside := calls()
	spinners.Wait()
	report(beside/alone >= 0.4, "0.4", "a neighbour of eight calls that spin for 4 s: %.0f calls a second; %.2f of its rate alone", beside/4, beside/alone)
}
