// Package deploying carries out the commands that show and steer which commit is live:
// status, wait, diff, history, rollback, suspend, resume, approve and retry.
package deploying

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/internal/api"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Status prints each Repository, with its previews.
func Status(ctx context.Context, s connect.Server, asJSON bool) error {
	status, err := s.Status(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return console.PrintJSON(os.Stdout, status)
	}
	if len(status.Repositories) == 0 {
		fmt.Println("There is no Repository.")
	}
	for _, repository := range status.Repositories {
		printWithPreviews(os.Stdout, repository)
	}
	if status.OtherFailed > 0 {
		fmt.Printf(
			"warning: there is failed work outside any Repository (%d); see `gitfn failed list`\n",
			status.OtherFailed)
	}
	return nil
}

// Reconsider asks the reconciler to approve or to retry the latest commit. It prints done
// after the revision.
func Reconsider(ctx context.Context, s connect.Server, verb, done string) error {
	var status api.RepositoryStatus
	if err := s.Call(ctx, http.MethodPost, s.Path(verb), nil, &status); err != nil {
		return err
	}
	// If production is not affected, the retry may have been for a preview.
	if status.State == v1.Live || status.State == v1.Held || status.State == v1.Suspended {
		printWithPreviews(os.Stdout, status)
		return nil
	}
	fmt.Printf("%s %s; `gitfn wait` shows how it ends\n",
		cmp.Or(api.ShortRevision(status.Latest), "the source"), done)
	return nil
}

// SetSuspended suspends or resumes the Repository, as the verb says.
func SetSuspended(ctx context.Context, s connect.Server, verb string) error {
	var status api.RepositoryStatus
	if err := s.Call(ctx, http.MethodPost, s.Path(verb), nil, &status); err != nil {
		return err
	}
	printStatus(os.Stdout, status)
	return nil
}

func printStatus(w io.Writer, status api.RepositoryStatus) {
	lines := []string{
		status.Namespace + "/" + status.Name + ": " + DescribeState(status.State, status.Live, status.Latest),
	}
	if status.Canary != nil {
		lines = append(lines, describeCanary(status))
	}
	console.PrintEntries(w, append(lines, api.FormatProblems(status.Problems, status.Warnings)...))
}

func printWithPreviews(w io.Writer, status api.RepositoryStatus) {
	printStatus(w, status)
	for _, preview := range status.Previews {
		printPreview(w, preview)
	}
}

func printPreview(w io.Writer, preview v1.PreviewStatus) {
	line := fmt.Sprintf("preview %s: %s, at %s", preview.Branch,
		DescribeState(preview.State, preview.Live, preview.Latest), preview.URL)
	console.PrintEntries(w, append([]string{line}, api.FormatProblems(preview.Problems, preview.Warnings)...))
}

// DescribeState returns the like of "Rejected, latest commit 1a2b3c4, serving 5d6e7f8".
func DescribeState(state v1.State, live, latest string) string {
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
	text := fmt.Sprintf("canary %s takes %d%% of the requests, in step %d of %d",
		api.ShortRevision(status.Latest), canary.Weight, canary.Step, canary.Steps)
	if canary.Message != "" {
		text += ": " + canary.Message
	}
	return text
}
