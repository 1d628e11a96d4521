package source

import (
	"fmt"
	"testing"
)

func TestPrecedesNeedsNeitherTheCacheNorTheLiveCommit(t *testing.T) {
	r := serve(t, "http")
	importHistory(t, r.Repo, 5*depth, 1)
	tip := r.GitIn(r.Bare, "rev-parse", "main")
	back := func(n int) string { return r.GitIn(r.Bare, "rev-parse", fmt.Sprintf("%s~%d", tip, n)) }
	// seenAt returns a Source with an empty cache, whose server names a commit.
	seenAt := func(commit string) *Source {
		r.GitIn(r.Bare, "update-ref", "refs/heads/main", commit)
		s := open(t, Config{URL: r.config.URL, CacheDir: t.TempDir()})
		wantHead(t, s, commit)
		return s
	}
	live := back(2 * depth)
	known := seenAt(live).AncestryOf(live)
	for name, tc := range map[string]struct {
		head string
		want bool
	}{
		"the live commit":             {live, false},
		"its parent":                  {back(2*depth + 1), true},
		"past the fetched history":    {back(4 * depth), true},
		"its child":                   {back(2*depth - 1), false},
		"further ahead than a fetch":  {tip, false},
		"a commit that replaces it":   {r.GitIn(r.Bare, "commit-tree", "-p", live+"~", "-m", "amended", live+"^{tree}"), false},
		"a new and unrelated history": {r.GitIn(r.Bare, "commit-tree", "-m", "afresh", live+"^{tree}"), false},
	} {
		if got := seenAt(tc.head).Precedes(t.Context(), tc.head, live, known); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}

	// Dates can be anything, and a descendant is never taken for an ancestor.
	known.Horizon = known.Horizon.AddDate(1, 0, 0)
	if seenAt(tip).Precedes(t.Context(), tip, live, known) {
		t.Error("a descendant with an early date precedes the live commit")
	}
}
