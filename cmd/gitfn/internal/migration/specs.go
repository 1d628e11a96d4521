// Package migration carries out `gitfn migrate`: it reaches Fission and gitfn, and reports.
// The conversion itself is in specs/fission.
package migration

import (
	"fmt"
	"io"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/offline"
	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/fission/migrate"
)

// Specs reports on the spec directories in dir, and rewrites them if write is set.
func Specs(out io.Writer, dir string, write bool) error {
	if err := offline.RequireFolder(dir); err != nil {
		return err
	}
	plan, err := migrate.Specs(dir)
	if err != nil {
		return err
	}
	blocked := printPlan(out, plan)
	if write {
		if err := plan.Write(); err != nil {
			return err
		}
		fmt.Fprintf(out, "Files rewritten or removed: %d.\n", len(plan.Files))
	} else if len(plan.Files) > 0 {
		fmt.Fprintln(out, "Nothing was written; add --write to rewrite the specs.")
	}
	if blocked {
		return exit.ErrReported
	}
	return nil
}

func printPlan(out io.Writer, plan *migrate.Plan) (blocked bool) {
	counts := tally{}
	for _, entry := range plan.Entries {
		counts[entry.State]++
		fmt.Fprintf(out, "%s  %s %s (%s:%d)\n", entry.State, entry.Kind, entry.Name, entry.File, entry.Line)
		for _, note := range entry.Notes {
			fmt.Fprintf(out, "         %s\n", specs.FormatProblem(note))
		}
	}
	for _, problem := range plan.Problems {
		fmt.Fprintln(out, specs.FormatProblem(problem))
	}
	if len(plan.Entries) == 0 {
		fmt.Fprintln(out, "No Fission object was found.")
	} else {
		fmt.Fprintln(out, counts)
	}
	return counts[migrate.Blocked]+len(plan.Problems) > 0
}

// tally counts objects by their state.
type tally map[migrate.State]int

func (t tally) String() string {
	return fmt.Sprintf("%d working, %d changed, %d blocked.", t[migrate.Working], t[migrate.Changed],
		t[migrate.Blocked])
}
