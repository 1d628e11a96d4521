package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// BenchmarkColdStart runs on a cluster too, with fewer samples: each costs a pod.
func BenchmarkColdStart(b *testing.B) {
	samples, allowance := 101, 3*time.Millisecond
	if harness.OnCluster() {
		samples, allowance = 31, 15*time.Millisecond
	}
	direct := directLoader(b, samples)
	repo := gitserver.New(b)
	// On a cluster a trial of each would need too many pods, so one function starts again and again.
	functions := map[bool]int{false: samples, true: 1}[harness.OnCluster()]
	writeFunctions(repo, functions, []string{"node"}, "idleTimeout: 1s")
	repo.Write("environments.yaml", harness.Environment("node", "poolSize: 2", "maxPoolSize: 2"))
	site := harness.Deploy(b, repo)

	var pooled, bare []time.Duration
	for n := range samples {
		settle := func() {
			poll.Until(b, "the pool is full", func() bool {
				return site.Metric("gitfn_pool_instances") >= 2 && (functions > 1 || site.Metric("gitfn_instances") == 0)
			})
			// Let the machine go quiet, so that earlier work is not measured.
			time.Sleep(map[bool]time.Duration{false: 50 * time.Millisecond, true: time.Second}[harness.OnCluster()])
		}
		settle()
		bare = append(bare, direct())
		site.Get("/open-the-connection")
		pooled = append(pooled, timed(func() { site.WantBody(fmt.Sprint("/f", n%functions), fmt.Sprint(n%functions)) }))
	}
	if cold := site.Metric("gitfn_cold_starts_total"); int(cold) != samples {
		b.Fatalf("%v of the %d requests were cold starts", cold, samples)
	}
	for _, percent := range []int{50, 99} {
		took, baseline := percentile(pooled, percent), percentile(bare, percent)
		report(took-baseline < allowance, "under "+allowance.String()+" more", "cold start from the pool, p%d of %d: %s; %s more than a load sent straight to a runtime (%s)",
			percent, samples, ms(took), ms(took-baseline), ms(baseline))
	}
}

// directLoader returns a measure of a load and a request, sent straight to a primed
// Node runtime on this machine. A second gitfn, which serves nothing, supplies those.
func directLoader(b *testing.B, samples int) func() time.Duration {
	need.Tool(b, "node")
	repo := gitserver.New(b)
	writeFunctions(repo, samples, []string{"node"}, "idleTimeout: 5s")
	repo.Write("environments.yaml", harness.Environment("node", "poolSize: 1", "maxPoolSize: 1"))
	temp, err := os.MkdirTemp("/tmp", "direct") // The test's own is too long for a socket.
	check(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(temp) })
	up := harness.NewAnywhere(b, repo.Bare, "--trial", "None", "--sandbox=off")
	up.Env = []string{"TMPDIR=" + temp}
	up.Start().Wait(repo.CommitAndPush("First"))
	file := filepath.Join(b.TempDir(), "pid.js")
	check(b, os.WriteFile(file, []byte("module.exports = async () => ({status: 200, body: String(process.pid)});"), 0o600))

	// Instances' folders are numbered, so the one that waits is the first that has not been seen.
	seen := 0
	await := func() (socket string) {
		seen++
		poll.Until(b, "a new runtime waits", func() bool {
			sockets, _ := filepath.Glob(filepath.Join(temp, "*", fmt.Sprint(seen), "socket"))
			socket = strings.Join(sockets, "")
			return socket != "" && up.Metric("gitfn_pool_instances") == 1
		})
		// Let the machine go quiet, so that earlier work is not measured.
		time.Sleep(50 * time.Millisecond)
		return socket
	}
	socket, n := await(), 0
	return func() time.Duration {
		transport := transportTo("unix", socket)
		defer transport.CloseIdleConnections()
		call := func(method, path, body string, header http.Header) string {
			req, err := http.NewRequest(method, "http://instance"+path, strings.NewReader(body))
			check(b, err)
			req.Header = header
			resp, err := transport.RoundTrip(req)
			check(b, err)
			defer resp.Body.Close()
			answer, err := io.ReadAll(resp.Body)
			check(b, err)
			return string(answer)
		}
		var answer string
		took := timed(func() {
			call(http.MethodPost, "/v2/specialize", fmt.Sprintf(`{"filepath": %q}`, file), http.Header{"Content-Type": {"application/json"}})
			answer = call(http.MethodGet, "/", "", http.Header{protocol.VersionHeader: {"any"}, protocol.LimitHeader: {"1"}})
		})
		pid, err := strconv.Atoi(answer)
		check(b, err)
		check(b, syscall.Kill(pid, syscall.SIGKILL))
		// A pool whose instances only ever die is filled more and more slowly, so the next one gets a function.
		await()
		up.WantBody(fmt.Sprint("/f", n), fmt.Sprint(n))
		socket, n = await(), n+1
		return took
	}
}

func transportTo(network, address string) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, network, address)
		},
		MaxIdleConnsPerHost: 256,
		DisableCompression:  true,
	}
}

func BenchmarkColdBurst(b *testing.B) {
	harness.NotOnCluster(b)
	need.Tool(b, "node")
	const functions, requests, perInstance = 100, 1000, 80
	repo := gitserver.New(b)
	writeFunctions(repo, functions+1, []string{"node"})
	commit := repo.CommitAndPush("First")

	burst := func(count, needed int, what string, function func(n int) int) {
		up := harness.Start(b, repo.Bare, "--trial", "None")
		defer up.Stop()
		up.Wait(commit)
		awaitQuiet(b, up)
		failures := make(chan struct{}, count)
		took := timed(func() {
			var group sync.WaitGroup
			for n := range count {
				group.Go(func() {
					if answer, err := harness.Send(http.MethodGet, fmt.Sprint(up.URL, "/f", function(n)), ""); err != nil || answer.Body != fmt.Sprint(function(n)) {
						failures <- struct{}{}
					}
				})
			}
			group.Wait()
		})
		atEnd := up.Metric("gitfn_instances")
		awaitQuiet(b, up) // Instances that were still loading count too.
		started := int(max(atEnd, up.Metric("gitfn_instances")))
		report(len(failures) == 0 && started <= needed, fmt.Sprintf("none fails, %d instances at most", needed), "%s: %d failed, %d instances, all answered in %s", what, len(failures), started, ms(took))
	}
	burst(requests, (requests+perInstance-1)/perInstance, "1000 requests at once to one cold function", func(int) int { return functions })
	burst(functions, functions, "100 cold functions at once", func(n int) int { return n })
}
