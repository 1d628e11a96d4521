// Package offline checks and renders the specs in a folder, without a server.
package offline

import (
	"fmt"
	"io"
	"os"

	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/specs"
)

// Validate checks the specs of the repository at dir, and prints what it found.
func Validate(out io.Writer, dir string, options specs.Options) error {
	commit, err := load(dir, options, out)
	if err != nil {
		return err
	}
	if len(commit.Functions) == 0 {
		fmt.Fprintln(out, "warning: no Function was found; check DIR and --path, or write one with `gitfn init`")
		return nil
	}
	counts := fmt.Sprintf("Functions: %d, routes: %d, timers: %d", len(commit.Functions),
		len(commit.HTTPTriggers), len(commit.TimeTriggers))
	if watches, queues := len(commit.WatchTriggers), len(commit.QueueTriggers); watches+queues > 0 {
		counts += fmt.Sprintf(", watches: %d, queue triggers: %d", watches, queues)
	}
	fmt.Fprintf(out, "Valid. %s.\n", counts)
	return nil
}

// Render prints the objects that the specs stand for. Problems go to standard error.
func Render(out io.Writer, dir string, options specs.Options) error {
	commit, err := load(dir, options, os.Stderr)
	if err != nil {
		return err
	}
	separator := ""
	for _, object := range commit.All() {
		text, err := yaml.Marshal(object)
		if err != nil {
			return fmt.Errorf("print %s: %w", object.GetName(), err)
		}
		if _, err := fmt.Fprintf(out, "%s%s", separator, text); err != nil {
			return err
		}
		separator = "---\n"
	}
	return nil
}

// load loads a folder, and prints its problems and warnings.
func load(dir string, options specs.Options, report io.Writer) (*specs.Commit, error) {
	if err := RequireFolder(dir); err != nil {
		return nil, err
	}
	commit, err := new(specs.Loader).Load(os.DirFS(dir), options)
	if err != nil {
		return nil, err
	}
	// Warnings come first, so that the problems are what stays on the screen.
	for _, entry := range append(api.FormatProblems(nil, commit.Warnings),
		api.FormatProblems(commit.Problems, nil)...) {
		fmt.Fprintln(report, entry)
	}
	if len(commit.Problems) > 0 {
		return nil, exit.ErrReported
	}
	return commit, nil
}

// RequireFolder refuses a path that is missing, or is a file.
func RequireFolder(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		return exit.Usagef("%s is a file; name the repository's root folder", dir)
	}
	return err
}
