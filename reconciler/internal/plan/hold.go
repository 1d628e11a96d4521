package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// Only other trailers can follow it, so that a message which explains the trailer does not count.
var pruneTrailer = regexp.MustCompile(`(?i)(^|\n)gitfn-prune:[ \t]*true(\s*\n[\w-]+:.*)*\s*$`)

// Hold says why a commit must wait for approval, or returns "". A wrong --path
// or a bad merge looks just like the removal of most functions.
func Hold(before, after int, commitMessages func() []string) string {
	drastic := before > 0 && after == 0 || before >= 10 && 2*after < before
	if !drastic || slices.ContainsFunc(commitMessages(), pruneTrailer.MatchString) {
		return ""
	}
	return fmt.Sprintf("this commit would leave %d of %d functions; "+
		"run `gitfn approve`, or push a commit with the trailer \"Gitfn-Prune: true\"", after, before)
}

// CompareProblems orders problems by file and line.
func CompareProblems(a, b v1.Problem) int {
	return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
		strings.Compare(a.Message, b.Message))
}
