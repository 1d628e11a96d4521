package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/wire"
)

func releaseCommands() []*cobra.Command {
	return []*cobra.Command{
		historyCommand(), diffCommand(), rollbackCommand(),
		switchCommand("suspend", "Stop deploying new commits; the live one serves on"),
		switchCommand("resume", "Deploy the source's head again, after a suspension or a rollback"),
	}
}

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "List the Releases that a rollback can go to, newest first",
		Example: "  gitfn history -o json",
		Args:    cobra.NoArgs,
	}
	asJSON := addOutputFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, _ []string) error {
		var history api.History
		if err := s.Call(ctx, http.MethodGet, s.Path("history"), nil, &history); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(os.Stdout, history)
		}
		if len(history.Releases) == 0 {
			fmt.Println("No commit has gone live yet.")
			return nil
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "COMMIT\tSTATE\tSINCE\tAUTHOR\tSUBJECT")
		for _, release := range history.Releases {
			since, subject := "-", release.Subject
			if !release.Since.IsZero() {
				since = release.Since.Local().Format(time.DateTime)
			}
			if release.Failure != "" {
				subject += " (" + release.Failure + ")"
			}
			if release.WentBackFrom != "" {
				subject += " (the branch went back from " + api.ShortRevision(release.WentBackFrom) + ")"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", api.ShortRevision(release.Revision), release.State, since, console.Line(release.Author), console.Line(subject))
		}
		return table.Flush()
	})
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback [REV]",
		Short: "Serve an earlier Release, and suspend the Repository",
		Long: `Serve an earlier Release, with no fetch and no build, and return once every router does.
The Repository is suspended, so that an unrelated commit cannot bring the fault back.
If the Release could not serve, as when a Secret that it needs has gone, nothing changes.

REV is a hash that "gitfn history" lists, or the start of one. The default is the Release
before, so a second rollback goes further back. During a canary, it is the live Release.`,
		Example: "  gitfn rollback\n  git revert HEAD && git push && gitfn resume",
		Args:    cobra.MaximumNArgs(1),
	}
	return clientCommand(cmd, func(ctx context.Context, s server, args []string) error {
		to := api.RollbackTo{Revision: append(args, "")[0]}
		if len(args) > 0 && to.Revision == "" {
			return usageError("REV is empty; leave it out to go to the Release before")
		}
		// HEAD~1 or a tag works too, in a clone.
		if strings.Trim(to.Revision, "0123456789abcdef+") != "" {
			if hash, ok := local.Resolve(to.Revision); ok {
				to.Revision = hash
			}
		}
		var status api.RepositoryStatus
		if err := s.Call(ctx, http.MethodPost, s.Path("rollback"), to, &status); wire.StatusOf(err) == http.StatusGatewayTimeout {
			return &exitError{exitTimedOut, err.Error()}
		} else if err != nil {
			return err
		}
		printStatus(os.Stdout, status)
		fmt.Println("Push a fix, and then run `gitfn resume`: it deploys the source's head.")
		return nil
	})
}

// switchCommand returns suspend or resume.
func switchCommand(verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Example: "  gitfn " + verb + " --repo shop/main", Args: cobra.NoArgs}
	return clientCommand(cmd, func(ctx context.Context, s server, _ []string) error {
		var status api.RepositoryStatus
		if err := s.Call(ctx, http.MethodPost, s.Path(verb), nil, &status); err != nil {
			return err
		}
		printStatus(os.Stdout, status)
		return nil
	})
}
