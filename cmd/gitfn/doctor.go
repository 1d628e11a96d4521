package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/specs"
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

// doctor is one run of `gitfn doctor`.
type doctor struct {
	*target
	options             specs.Options
	listen, adminListen string
	progress            *console.Progress
	findings            []finding
}

func doctorCommand() *cobra.Command {
	var d doctor
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, the specs and the server, and say how to fix what is wrong",
		Long: `Check git and the specs of the current repository, and the server and its Repositories. For this
machine, also the tools that the specs need, the ports, the data directory and its disk; for a cluster, each part.
It changes nothing. --path and --vars default to those of the running Repository.

Exits 1 if a check fails. Warnings alone exit 0.`,
		Example: "  gitfn doctor\n  gitfn doctor --kubeconfig production.yaml -o json",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&d.options.Path, "path", "", "folder of the specs (default: specs if it exists, else the root)")
	flags.StringVar(&d.options.Vars, "vars", "", "KEY=value file in the repository, for ${KEY} in the specs")
	flags.StringVar(&d.listen, "listen", "127.0.0.1:8888", "address for the functions' routes")
	flags.StringVar(&d.adminListen, "admin-listen", "127.0.0.1:8889", "address for probes, metrics and client commands")
	asJSON := addOutputFlag(cmd)
	d.target = addTargetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d.progress = console.NewSpinner(cmd.ErrOrStderr())
		err := d.examine(cmd.Context())
		if d.progress.Clear(); err != nil {
			return err
		}
		healthy := !slices.ContainsFunc(d.findings, func(f finding) bool { return f.Result == resultFailure })
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), map[string]any{"ok": healthy, "findings": d.findings})
		} else {
			printFindings(cmd.OutOrStdout(), d.findings)
		}
		if err == nil && !healthy {
			return errReported
		}
		return err
	}
	return cmd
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
			d.checkPort(d.listen, "--listen")
			d.checkPort(d.adminListen, "--admin-listen")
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
		fmt.Fprintf(w, "%-8s %-11s %s\n", f.Result, f.Check, strings.ReplaceAll(console.Text(text), "\n", "\n"+strings.Repeat(" ", 21)))
	}
	fmt.Fprintf(w, "Failures: %d, warnings: %d.\n", counts[resultFailure], counts[resultWarning])
}
