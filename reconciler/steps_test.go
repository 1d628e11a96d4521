package reconciler

import (
	"go/build"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// steps has the order of the table in docs/architecture.md.
var steps = []string{
	"follow", "load", "pins", "evaluate", "diff", "channel", "report", "gate", "deploy",
	"mirror", "readiness", "repair", "rollback", "preview", "deletion", "commitstatus", "webhook",
}

// A package that is no step is a library for them, and imports none.
func TestNoPackageImportsALaterStep(t *testing.T) {
	folders, err := os.ReadDir("internal")
	if err != nil {
		t.Fatal(err)
	}
	found := 0
	for _, folder := range folders {
		pkg, err := build.ImportDir(filepath.Join("internal", folder.Name()), 0)
		if err != nil {
			t.Fatal(err)
		}
		own := slices.Index(steps, folder.Name())
		if own >= 0 {
			found++
		}
		for _, imported := range pkg.Imports {
			name, _ := strings.CutPrefix(imported, "gitfn.dev/gitfn/reconciler/internal/")
			if slices.Index(steps, name) > own {
				t.Errorf("%s imports %s, which comes later; pass in what it needs", folder.Name(), name)
			}
		}
	}
	if found != len(steps) {
		t.Errorf("only %d of the %d steps are packages", found, len(steps))
	}
}
