package migration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/specs/fission/dump"
	"gitfn.dev/gitfn/specs/fission/migrate"
)

// Restorer is one run of `gitfn migrate restore`.
type Restorer struct {
	*connect.Target
	Read              dump.Options
	Storage, Dir      string
	KeepImages        bool
	DryRun, Overwrite bool
	Timeout           time.Duration

	out, progress io.Writer
}

// Run restores the dump in a file: into Dir if that is set, and else into the server.
func (r *Restorer) Run(ctx context.Context, name string) (err error) {
	defer func() { err = markTimeout(err) }()
	progress := console.NewProgress(os.Stderr)
	defer progress.Clear()
	r.out, r.progress = progress.Above(os.Stdout), progress
	storage, err := fissionServer("--storage", r.Storage, r.Timeout)
	if err != nil {
		return err
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return exit.Usagef("%s is not a plain file; name a dump", name)
	}
	state, err := dump.Read(file, info.Size(), r.Read)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	namespace, _, _ := strings.Cut(r.Repo, "/")
	restored, err := migrate.Restore(ctx, state, migrate.RestoreOptions{
		Storage:    storage,
		KeepImages: r.KeepImages,
		Namespace:  namespace,
		Progress:   r.progress,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer restored.Close()
	blocked := printOutcomes(r.out, restored.Outcomes)
	if r.Dir != "" {
		err = r.toFolder(restored)
	} else {
		err = r.toServer(ctx, restored)
	}
	if err == nil && blocked > 0 {
		return fmt.Errorf("objects that are blocked, and left out: %d", blocked)
	}
	return err
}

func printOutcomes(out io.Writer, outcomes []migrate.Outcome) (blocked int) {
	counts := tally{}
	for _, o := range outcomes {
		counts[o.State]++
		fmt.Fprintf(out, "%s  %s %s/%s\n", o.State, o.Kind, o.Namespace, o.Name)
		if o.OldName != "" {
			fmt.Fprintf(out, "         renamed from %q to %q\n", o.OldName, o.Name)
		}
		for _, note := range o.Notes {
			fmt.Fprintf(out, "         %s\n", note)
		}
	}
	fmt.Fprintln(out, counts)
	return counts[migrate.Blocked]
}

// mayWrite says whether to go on, given what does not exist yet and what exists and differs.
func (r *Restorer) mayWrite(what string, missing, different []string) (bool, error) {
	if len(different) > 0 && !r.Overwrite {
		return false, fmt.Errorf(
			"nothing was written, since these %s exist and differ; remove them, or add --overwrite:\n  %s",
			what, strings.Join(different, "\n  "))
	}
	if r.DryRun {
		for _, name := range missing {
			fmt.Fprintln(r.out, "would create", name)
		}
		for _, name := range different {
			fmt.Fprintln(r.out, "would replace", name)
		}
		fmt.Fprintf(r.out, "Nothing was written; without --dry-run, %d %s would be.\n",
			len(missing)+len(different), what)
	}
	return !r.DryRun, nil
}

func (r *Restorer) toFolder(restored *migrate.Restored) error {
	missing, different, err := restored.Changes(r.Dir)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Dir, err)
	}
	if ok, err := r.mayWrite("files", missing, different); !ok {
		return err
	}
	if err := restored.Export(r.Dir, slices.Concat(missing, different)); err != nil {
		return err
	}
	fmt.Fprintf(r.out, "Files written to %s: %d.\n", r.Dir, len(missing)+len(different))
	problems, err := restored.Verify(r.Dir)
	if err == nil && problems != nil {
		err = errors.New(
			"with what else it holds, the folder is not ready to commit:\n  " + strings.Join(problems, "\n  "))
	}
	return err
}
