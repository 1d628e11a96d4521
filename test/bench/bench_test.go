// Package bench measures the real binary, each figure beside a baseline from the
// same run. `make bench` and `make bench-cluster` run it, and
// docs/performance.md has the results.
package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestMain(m *testing.M) { harness.Main(m) }

// report prints one row. A goal that is missed is a result, not a failure.
func report(met bool, goal, format string, args ...any) {
	fmt.Printf("%-7s %s (goal: %s)\n", map[bool]string{true: "met", false: "MISSED"}[met], fmt.Sprintf(format, args...), goal)
}

func median[T time.Duration | float64](values []T) T { return percentile(values, 50) }

func percentile[T time.Duration | float64](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func timed(action func()) time.Duration {
	began := time.Now()
	action()
	return time.Since(began)
}

// memory returns gitfn's resident MiB, its mapped binary included and its instances not.
func memory(b *testing.B, up *harness.Up) int {
	return procField(b, up, "statm", 1) * os.Getpagesize() >> 20
}

// peakMemory returns the most that memory has been.
func peakMemory(b *testing.B, up *harness.Up) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", up.PID()))
	check(b, err)
	var kib int
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kib)
	check(b, err)
	return kib >> 10
}

// cpuTime returns what gitfn itself has used so far. Linux counts it in hundredths of a second.
func cpuTime(b *testing.B, up *harness.Up) time.Duration {
	return time.Duration(procField(b, up, "stat", 13)+procField(b, up, "stat", 14)) * 10 * time.Millisecond
}

func procField(b *testing.B, up *harness.Up, file string, index int) int {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", up.PID(), file))
	check(b, err)
	value, err := strconv.Atoi(strings.Fields(string(content))[index])
	check(b, err)
	return value
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// writeFunctions writes functions at /f0 and on, each in a folder of its own, in
// the languages by turns. It returns a way to change one's answer.
func writeFunctions(repo *gitserver.Repo, count int, languages []string, settings ...string) (rewrite func(i int, text string)) {
	var environments string
	for _, language := range languages {
		environments += harness.Environment(language)
	}
	repo.Write("environments.yaml", environments)
	rewrite = func(i int, text string) {
		name, language := fmt.Sprint("f", i), languages[i%len(languages)]
		file, code := harness.Handler(language, name, text)
		repo.Write("functions/"+name+"/"+file, code)
		repo.Write("functions/"+name+"/function.yaml", harness.Function(name, language, file, settings...))
	}
	for i := range count {
		rewrite(i, fmt.Sprint(i))
	}
	return rewrite
}

// deployUntried commits and serves a repository with default flags, but without
// the minutes that a first trial of thousands of functions would take.
func deployUntried(b *testing.B, repo *gitserver.Repo, source string) *harness.Up {
	commit := repo.CommitAndPush("First")
	up := harness.Start(b, source, "--trial", "None")
	up.Wait(commit)
	up.Stop()
	up.Args = []string{source}
	up.Start().Wait(commit)
	return up
}

// awaitBody asks more often than the harness does, whose pauses would count as gitfn's time.
func awaitBody(b *testing.B, site *harness.Site, path, text string) {
	poll.Closely(b, 2*time.Millisecond, path+" answers "+text, func() bool { return site.Get(path).Body == text })
}

// awaitQuiet returns once gitfn has used next to no CPU for a second.
func awaitQuiet(b *testing.B, up *harness.Up) {
	poll.Until(b, "gitfn is idle", func() bool {
		before := cpuTime(b, up)
		time.Sleep(time.Second)
		return cpuTime(b, up)-before <= 30*time.Millisecond
	})
}
