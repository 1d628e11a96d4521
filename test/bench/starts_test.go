package bench

// This file measures how fast gitfn starts many instances, beside starting their interpreters bare.

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

// interpreter is a language whose instances are processes of an interpreter.
type interpreter struct {
	language, command string
	// whereIs makes it print its real path, and bareStart is the least that a server imports.
	whereIs, bareStart []string
	// The goals of a burst and of a push are fractions of the bare starts.
	burstGoal, pushGoal float64
	syncGoal            time.Duration
}

var interpreters = []interpreter{
	{
		language: "python", command: "python3",
		whereIs:   []string{"-c", "import sys; print(sys.executable)"},
		bareStart: []string{"-c", "import json, socket"},
		burstGoal: 0.25, pushGoal: 0.3, syncGoal: 5 * time.Second,
	},
	{
		language: "node", command: "node",
		whereIs:   []string{"-p", "process.execPath"},
		bareStart: []string{"-e", "require('http')"},
		burstGoal: 0.6, pushGoal: 0.7, syncGoal: 25 * time.Second,
	},
}

// timeBareStarts starts the interpreter that many times at once. Like gitfn, it goes past a
// version manager's shim, and leaves out variables such as NODE_EXTRA_CA_CERTS. The cost of either
// would flatter the result.
func (i interpreter) timeBareStarts(b *testing.B, count int) time.Duration {
	path := harness.Run(b, exec.Command(need.Tool(b, i.command), i.whereIs...)).Want(b, 0)
	return timeAtOnce(b, count, func(int) error {
		start := exec.Command(strings.TrimSpace(path), i.bareStart...)
		start.Env = []string{}
		return start.Run()
	})
}

func timeAtOnce(b *testing.B, count int, action func(n int) error) time.Duration {
	return timed(func() {
		var group errgroup.Group
		for n := range count {
			group.Go(func() error { return action(n) })
		}
		check(b, group.Wait())
	})
}

// BenchmarkManyStarts calls 60 cold functions at once, and then pushes a change to all of them.
func BenchmarkManyStarts(b *testing.B) {
	harness.NotOnCluster(b)
	const functions, rounds = 60, 3
	for _, i := range interpreters {
		b.Run(i.language, func(b *testing.B) {
			var bares, bursts, pushes []time.Duration
			for range rounds {
				bares = append(bares, i.timeBareStarts(b, functions))
				burst, push := timeManyStarts(b, i.language, functions)
				bursts, pushes = append(bursts, burst), append(pushes, push)
			}
			compare := func(what string, took time.Duration, goal float64) {
				ratio := took.Seconds() / median(bares).Seconds()
				report(ratio <= goal, fmt.Sprint(goal), "%s, %s: %s; %.2f of %d bare starts (%s)",
					what, i.language, ms(took), ratio, functions, ms(median(bares)))
			}
			compare("60 cold functions at once", median(bursts), i.burstGoal)
			compare("a push that changes all 60", median(pushes), i.pushGoal)
		})
	}
}

func timeManyStarts(b *testing.B, language string, functions int) (burst, push time.Duration) {
	repo := gitserver.New(b)
	rewrite := writeFunctions(repo, functions, []string{language})
	up := harness.Start(b, repo.Bare)
	defer up.Stop()
	up.Wait(repo.CommitAndPush("First"))
	awaitQuiet(b, up)
	if warm := up.Metric("gitfn_instances"); warm != 0 {
		b.Fatalf("%v of the functions are warm", warm)
	}
	burst = timeAtOnce(b, functions, func(n int) error {
		answer, err := harness.Send(http.MethodGet, fmt.Sprint(up.URL, "/f", n), "")
		if err == nil && answer.Body != fmt.Sprint(n) {
			err = fmt.Errorf("/f%d answered %d %q", n, answer.Status, answer.Body)
		}
		return err
	})

	for n := range functions {
		rewrite(n, "changed")
	}
	repo.Commit("Change all")
	awaitQuiet(b, up)
	return burst, timed(func() {
		repo.Push()
		awaitBody(b, up.Site, "/f0", "changed") // A commit goes live whole, so one answer tells.
	})
}

// BenchmarkFirstSyncWithTrials is BenchmarkFirstSync with default settings: each function is
// loaded once before the commit goes live.
func BenchmarkFirstSyncWithTrials(b *testing.B) {
	harness.NotOnCluster(b)
	const functions, sample = 1000, 60
	for _, i := range interpreters {
		b.Run(i.language, func(b *testing.B) {
			bare := i.timeBareStarts(b, sample) * functions / sample
			repo := gitserver.New(b)
			writeFunctions(repo, functions, []string{i.language})
			commit := repo.Commit("First")
			// Sent ahead, so that the push that counts only moves the branch.
			// It goes to no branch, as gitfn would follow the only one, and begin before the clock does.
			repo.Git("push", "--quiet", "origin", "HEAD:refs/ahead/main")
			up := harness.Start(b, repo.Bare).AwaitReady()
			defer up.Stop()
			took := timed(func() {
				repo.Push()
				up.Run("wait", commit, "--timeout", "5m").Want(b, 0)
			})
			report(took < i.syncGoal, "under "+i.syncGoal.String(),
				"first sync of %d functions with trials, %s: %s; %.2f of as many bare starts (%s)",
				functions, i.language, ms(took), took.Seconds()/bare.Seconds(), ms(bare))
		})
	}
}
