// Package doctor checks this machine, the specs and the server. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
)

// finding is one line of `gitfn doctor`.
type finding struct {
	Check   string `json:"check"`
	Result  string `json:"result"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// The results of a check.
const (
	resultOK      = "ok"
	resultWarning = "warning"
	resultFailure = "failure"
)

// Options is the command line of `gitfn doctor`.
type Options struct {
	*connect.Target
	// Path and Vars say how to read the specs. They default to those of the running Repository.
	Path, Vars          string
	Listen, AdminListen string
}

// doctor is one run of the checks.
type doctor struct {
	Options
	progress *console.Progress
	findings []finding
}

// Run makes every check, and prints the findings.
func Run(ctx context.Context, options Options, asJSON bool) error {
	d := doctor{Options: options, progress: console.NewSpinner(os.Stderr)}
	err := d.examine(ctx)
	if d.progress.Clear(); err != nil {
		return err
	}
	healthy := !slices.ContainsFunc(d.findings, func(f finding) bool { return f.Result == resultFailure })
	if asJSON {
		err = console.PrintJSON(os.Stdout, map[string]any{"ok": healthy, "findings": d.findings})
	} else {
		printFindings(os.Stdout, d.findings)
	}
	if err == nil && !healthy {
		return exit.ErrReported
	}
	return err
}

func (d *doctor) examine(ctx context.Context) error {
	source, err := local.ParseSource(".", ".")
	if err != nil {
		return err
	}
	d.progress.Step("looking for the server")
	found, err := d.checkServer(ctx)
	if err != nil {
		return err
	}
	d.progress.Step("checking the repository")
	d.checkGit(ctx, source, found.elsewhere)
	commit := d.checkSpecs(source, found)
	if !found.elsewhere {
		d.progress.Step("checking this machine")
		if commit != nil {
			d.checkTools(ctx, source.URL, commit)
		}
		if !found.running {
			d.checkPort(d.Listen, "--listen")
			d.checkPort(d.AdminListen, "--admin-listen")
		}
		d.checkData(found.data, source)
		d.checkSandbox()
	}
	return ctx.Err()
}

func (d *doctor) note(check, result, message, fix string) {
	if found := (finding{check, result, message, fix}); !slices.Contains(d.findings, found) {
		d.findings = append(d.findings, found)
	}
}

// noteAdvice notes a text of the usual form, "cause; fix". The fallback is for one that has no fix.
func (d *doctor) noteAdvice(check, result, text, fallback string) {
	first, details, _ := strings.Cut(text, "\n")
	var fix string
	if at := strings.LastIndex(first, "; "); at >= 0 {
		first, fix = first[:at], first[at+2:]
	}
	d.note(check, result, strings.TrimSpace(first+"\n"+details), cmp.Or(fix, fallback))
}

func printFindings(w io.Writer, findings []finding) {
	counts := map[string]int{}
	for _, f := range findings {
		counts[f.Result]++
		text := f.Message
		if f.Fix != "" {
			text += "\nfix: " + f.Fix
		}
		fmt.Fprintf(w, "%-8s %-11s %s\n", f.Result, f.Check, strings.ReplaceAll(console.Text(text),
			"\n", "\n"+strings.Repeat(" ", 21)))
	}
	fmt.Fprintf(w, "Failures: %d, warnings: %d.\n", counts[resultFailure], counts[resultWarning])
}
