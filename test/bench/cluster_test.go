package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

const samples = 15

// deployToCluster serves Node functions at /f0 and on, and returns a wait for a full pool on a quiet node.
func deployToCluster(b *testing.B, functions int, settings ...string) (repo *gitserver.Repo, site *harness.Site, settle func()) {
	if !harness.OnCluster() {
		b.Skip("needs `make bench-cluster`")
	}
	repo = gitserver.New(b)
	var specs strings.Builder
	specs.WriteString(harness.Environment("node", "poolSize: 2", "maxPoolSize: 2"))
	for i := range functions {
		file, code := harness.Handler("node", fmt.Sprint("f", i), fmt.Sprint(i))
		repo.Write(file, code)
		specs.WriteString(harness.Function(fmt.Sprint("f", i), "node", file, settings...))
	}
	repo.Write("app.yaml", specs.String())
	site = harness.Deploy(b, repo)
	return repo, site, func() {
		poll.Until(b, "the pool is full", func() bool { return site.Metric("gitfn_pool_instances") >= 2 })
		// Let the machine go quiet, so that earlier work is not measured.
		time.Sleep(2 * time.Second)
	}
}

// It measures from the start of `gitfn wait`, which is the nudge. The baseline is that command with nothing new to deploy.
func BenchmarkClusterNudge(b *testing.B) {
	repo, site, settle := deployToCluster(b, 10, "idleTimeout: 5s")
	// No poll may come before the nudge.
	site.Kubectl("", "patch", "repository", "main", "--type", "merge", "-p", `{"spec": {"interval": "1h"}}`).Want(b, 0)
	var lives, bares []time.Duration
	for n := range samples {
		settle()
		head := repo.Git("rev-parse", "HEAD")
		site.Get("/f0")
		bares = append(bares, timed(func() { site.Wait(head) }))

		text := fmt.Sprint("push ", n)
		repo.Write(harness.Handler("node", "f0", text))
		wait := site.Command("wait", repo.CommitAndPush(text))
		began := time.Now()
		if err := wait.Start(); err != nil {
			b.Fatal(err)
		}
		awaitBody(b, site, "/f0", text)
		lives = append(lives, time.Since(began))
		if err := wait.Wait(); err != nil {
			b.Fatalf("gitfn wait: %v", err)
		}
	}
	live, bare := median(lives), median(bares)
	report(live < 150*time.Millisecond, "under 150 ms", "nudge to first new answer on pods, among 10 functions: median %s, slowest %s; %.1f times `gitfn wait` with nothing new (%s)",
		ms(live), ms(slices.Max(lives)), float64(live)/float64(bare), ms(bare))
}
