package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/internal/api"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show which commit is live, why the latest is not, and the previews",
		Example: "  gitfn status -o json",
		Args:    cobra.NoArgs,
	}
	asJSON := addOutputFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, _ []string) error {
		status, err := s.Status(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(os.Stdout, status)
		}
		if len(status.Repositories) == 0 {
			fmt.Println("There is no Repository.")
		}
		for _, repository := range status.Repositories {
			printWithPreviews(os.Stdout, repository)
		}
		if status.OtherFailed > 0 {
			fmt.Printf("warning: there is failed work outside any Repository (%d); see `gitfn failed list`\n", status.OtherFailed)
		}
		return nil
	})
}

func printStatus(w io.Writer, status api.RepositoryStatus) {
	lines := []string{status.Namespace + "/" + status.Name + ": " + describeState(status.State, status.Live, status.Latest)}
	if status.Canary != nil {
		lines = append(lines, describeCanary(status))
	}
	printEntries(w, append(lines, api.FormatProblems(status.Problems, status.Warnings)...))
}

func printWithPreviews(w io.Writer, status api.RepositoryStatus) {
	printStatus(w, status)
	for _, preview := range status.Previews {
		printPreview(w, preview)
	}
}

func printPreview(w io.Writer, preview v1.PreviewStatus) {
	line := fmt.Sprintf("preview %s: %s, at %s", preview.Branch, describeState(preview.State, preview.Live, preview.Latest), preview.URL)
	printEntries(w, append([]string{line}, api.FormatProblems(preview.Problems, preview.Warnings)...))
}

func describeState(state v1.State, live, latest string) string {
	text := string(state)
	if latest != live && latest != "" {
		text += ", latest commit " + api.ShortRevision(latest)
	}
	if live == "" {
		return text + ", nothing serves yet"
	}
	return text + ", serving " + api.ShortRevision(live)
}

func describeCanary(status api.RepositoryStatus) string {
	canary := status.Canary
	text := fmt.Sprintf("canary %s takes %d%% of the requests, in step %d of %d", api.ShortRevision(status.Latest), canary.Weight, canary.Step, canary.Steps)
	if canary.Message != "" {
		text += ": " + canary.Message
	}
	return text
}
