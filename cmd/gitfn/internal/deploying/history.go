package deploying

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/wire"
)

// History lists the Releases that a rollback can go to.
func History(ctx context.Context, s connect.Server, asJSON bool) error {
	var history api.History
	if err := s.Call(ctx, http.MethodGet, s.Path("history"), nil, &history); err != nil {
		return err
	}
	if asJSON {
		return console.PrintJSON(os.Stdout, history)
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
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", api.ShortRevision(release.Revision),
			release.State, since, console.Line(release.Author), console.Line(subject))
	}
	return table.Flush()
}

// Rollback serves an earlier Release: that of a revision, or with "" the one before.
func Rollback(ctx context.Context, s connect.Server, revision string) error {
	to := api.RollbackTo{Revision: revision}
	// HEAD~1 or a tag works too, in a clone.
	if strings.Trim(to.Revision, "0123456789abcdef+") != "" {
		if hash, ok := local.Resolve(to.Revision); ok {
			to.Revision = hash
		}
	}
	var status api.RepositoryStatus
	err := s.Call(ctx, http.MethodPost, s.Path("rollback"), to, &status)
	if wire.StatusOf(err) == http.StatusGatewayTimeout {
		return exit.Timeoutf("%v", err)
	} else if err != nil {
		return err
	}
	printStatus(os.Stdout, status)
	fmt.Println("Push a fix, and then run `gitfn resume`: it deploys the source's head.")
	return nil
}
