package forge

import (
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPushesOf(t *testing.T) {
	const github = `{"ref": "refs/heads/main", "before": "old", "after": "new", "commits": [{"id": "other"}], "head_commit": null}`
	main := []Push{{"refs/heads/main", []string{"new"}}}
	for name, tc := range map[string]struct {
		body string
		want []Push
	}{
		"GitHub":                {github, main},
		"a form":                {"payload=" + url.QueryEscape(github), main},
		"an annotated tag":      {`{"ref": "refs/tags/v1", "after": "tag", "checkout_sha": "new"}`, []Push{{"refs/tags/v1", []string{"tag", "new"}}}},
		"Bitbucket Data Center": {`{"changes": [{"ref": {"id": "refs/heads/main"}, "fromHash": "old", "toHash": "new"}]}`, main},
		"Bitbucket Cloud": {
			`{"push": {"changes": [{"old": {"target": {"hash": "old"}}, "new": {"type": "branch", "name": "main", "target": {"hash": "new"}}}, {"new": null}]}}`, main,
		},
		"no ref":        {`{"after": "new"}`, []Push{{"", []string{"new"}}}},
		"another event": {`{"ref": "main", "changes": {"title": {}}, "sha": "new"}`, nil},
		"cut short":     {github[:len(github)-1], nil},
	} {
		if d := cmp.Diff(tc.want, pushesOf([]byte(tc.body))); d != "" {
			t.Errorf("%s (-want +got):\n%s", name, d)
		}
	}
}
