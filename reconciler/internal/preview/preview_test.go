package preview

import (
	"slices"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestChooseBranches(t *testing.T) {
	heads := map[string]string{"feature/a": "", "feature/b/c": "", "feature/z": "", "featurexa": "", "v1.2": "", "v102": ""}
	for name, tc := range map[string]struct {
		previews v1.Previews
		want     []string
		warning  string
	}{
		"a star crosses slashes":      {previews: v1.Previews{Branches: "feature/*"}, want: []string{"feature/z", "feature/a", "feature/b/c"}},
		"a dot is a dot":              {previews: v1.Previews{Branches: "v1.?"}, want: []string{"v1.2"}},
		"the whole name must match":   {previews: v1.Previews{Branches: "feature"}},
		"one that runs keeps a place": {previews: v1.Previews{Branches: "*", Max: 2}, want: []string{"feature/z", "feature/a"}, warning: `4 of the branches, such as "feature/b/c"`},
	} {
		got, warning := chooseBranches(&tc.previews, heads, func(branch string) bool { return branch == "feature/z" })
		if !slices.Equal(got, tc.want) || !strings.HasPrefix(warning, tc.warning) || (warning == "") != (tc.warning == "") {
			t.Errorf("%s: %q, %q", name, got, warning)
		}
	}
}
