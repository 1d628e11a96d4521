package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// startGrace is how long `gitfn wait` looks for a server, so that a script can
// run it right after it has started `gitfn up`.
const startGrace = 5 * time.Second

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [REV]",
		Short: "Sync now, and wait until a commit is live",
		Long: `Sync now, and wait until a commit, or a later one that includes it, takes all traffic.

REV defaults to HEAD of the current repository, and outside one to the source's head.
If it is the head of a preview's branch, and not production's too, the wait is for that preview.
If the branch was reset to REV, that goes live at once, and not after 60 s.
Meanwhile it shows the step and the builds that it waits for, or a canary's steps. It waits on while the source is unreachable.

Exits 0 once the commit is live and kubectl shows its objects, and 3 at the timeout. Exits 1 if it is
rejected or held, or if the Repository is suspended, even if the commit serves.`,
		Example: "  git push && gitfn wait",
		Args:    cobra.MaximumNArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait")
	t := addTargetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return usageError("--timeout must be above zero")
		}
		revision := append(args, "")[0]
		if hash, ok := local.Resolve(cmp.Or(revision, "HEAD")); ok {
			revision = hash
		}
		return wait(cmd.Context(), t, revision, *timeout)
	}
	return cmd
}

func wait(ctx context.Context, t *target, revision string, timeout time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var reached *server
	progress := console.NewProgress(os.Stderr)
	for giveUp := time.Now().Add(startGrace); ; {
		s, err := t.connect(waiting)
		var waited api.Waited
		if err == nil {
			reached = &s
			stop := kube.Background(waiting, func(ctx context.Context) { showWait(ctx, s, revision, progress) })
			waited, err = s.Wait(waiting, revision)
			stop()
		}
		if err == nil {
			if waited.Preview != nil {
				printPreview(os.Stdout, *waited.Preview)
			} else {
				printStatus(os.Stdout, waited.Repository)
			}
			if !waited.Live {
				if waited.Preview == nil && waited.Repository.State == v1.Suspended {
					fmt.Println("No push goes live until you run `gitfn resume`.")
				}
				return errReported
			}
			return nil
		}
		refusal, refused := errors.AsType[*wire.Error](err)
		_, wrongUsage := errors.AsType[*exitError](err)
		if wrongUsage || refused && refusal.Status < 500 || reached == nil && time.Now().After(giveUp) {
			return err
		}
		// A server that has answered once may be restarting.
		if !kube.Sleep(waiting, 100*time.Millisecond) {
			if ctx.Err() != nil {
				return err
			} else if reached == nil {
				return &exitError{exitTimedOut, fmt.Sprintf("timed out after %v: %v", timeout, err)}
			}
			return timedOut(ctx, *reached, revision, timeout)
		}
	}
}

// timedOut shows how far things have come.
func timedOut(ctx context.Context, s server, revision string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	message := fmt.Sprintf("%s is not live after %v", cmp.Or(api.ShortRevision(revision), "the source's head"), timeout)
	status, _ := s.Status(ctx) // Without it, the message says enough.
	var hint string
	for _, repository := range status.Repositories {
		printStatus(os.Stdout, repository)
		if revision != "" && repository.Latest != revision && len(repository.Problems) == 0 {
			hint = "; was it pushed to the branch that gitfn follows?"
		}
		for _, preview := range repository.Previews {
			if preview.Latest == revision {
				printPreview(os.Stdout, preview)
				hint = ""
			}
		}
	}
	return &exitError{exitTimedOut, message + hint}
}
