package plan

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
)

func load(t *testing.T, yaml string) *specs.Commit {
	t.Helper()
	tree := fstest.MapFS{"app.yaml": {Data: []byte(yaml)}, "one.js": {Data: []byte("1")}, "two.js": {Data: []byte("2")}}
	commit, err := new(specs.Loader).Load(tree, specs.Options{})
	if err != nil || len(commit.Problems) > 0 {
		t.Fatal(err, commit.Problems)
	}
	return commit
}

// serving returns a State in which each Channel serves its specs.
func serving(t *testing.T, channels map[string]string) *live.State {
	state := &live.State{Channels: map[string]*live.Channel{}}
	for name, yaml := range channels {
		content := Make(Input{Commit: load(t, yaml), State: &live.State{}}).Content
		state.Channels[name] = &live.Channel{
			Repository: types.NamespacedName{Namespace: "default", Name: name}, Owned: &live.Owned{Content: content, Index: content.Index()},
		}
	}
	return state
}

func TestJobs(t *testing.T) {
	node, pinned := harness.Environment("node"), harness.Object("Environment", "node", `runtime: {language: node, version: "22"}`)
	a, others := harness.Function("a", "node", "one.js"), ""
	for name := range strings.FieldsSeq("b c d e") {
		others += harness.Function(name, "node", "one.js")
	}
	type loads = map[string]prepare.Load
	always, ifWarm := prepare.Always, prepare.IfWarm
	for name, tc := range map[string]struct {
		next  string
		trial v1.Trial
		lost  string
		want  loads
	}{
		"an unchanged commit needs nothing": {next: node + a + others, want: loads{}},
		"nor does a new timeout":            {next: node + a + "  timeout: 1s\n" + others, want: loads{}},
		"nor a removal":                     {next: node + others, want: loads{}},
		"changed code is tried":             {next: node + harness.Function("a", "node", "two.js") + others, want: loads{"a": always}},
		"a new function is tried":           {next: node + a + others + harness.Function("f", "node", "one.js"), want: loads{"f": always}},
		"a higher minimum is loaded":        {next: node + a + "  minInstances: 1\n" + others, want: loads{"a": ifWarm}},
		"a lost version is made again":      {next: node + a + others, lost: "b-", want: loads{"b": ifWarm}},
		"None builds and loads nothing":     {next: node + harness.Function("a", "node", "two.js") + others, trial: v1.TrialNone, want: loads{"a": prepare.Never}},
		"a changed Environment is sampled":  {next: pinned + a + others, want: loads{"a": always, "b": always, "c": always, "d": ifWarm, "e": ifWarm}},
		"own changes are no part of the sample": {
			next: pinned + harness.Function("a", "node", "two.js") + others, want: loads{"a": always, "b": always, "c": always, "d": always, "e": ifWarm},
		},
		"All tries every new version": {
			next: pinned + a + others, trial: v1.TrialAll, want: loads{"a": always, "b": always, "c": always, "d": always, "e": always},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := Make(Input{
				Commit: load(t, tc.next), Channel: "main", State: serving(t, map[string]string{"main": node + a + others}), Trial: tc.trial,
				Built: func(version string) bool { return tc.lost == "" || !strings.HasPrefix(version, tc.lost) },
			})
			got := loads{}
			for _, job := range p.Jobs {
				got[job.Version.Spec.Function] = job.Load
			}
			if d := cmp.Diff(tc.want, got); d != "" || len(p.Problems) > 0 {
				t.Errorf("jobs (-want +got):\n%s%v", d, p.Problems)
			}
		})
	}
}

func TestProblemsFromOutsideTheCommit(t *testing.T) {
	state := serving(t, map[string]string{
		"main":  harness.Environment("python") + harness.Function("mine", "python", "one.js"),
		"other": harness.Environment("node") + harness.Function("theirs", "node", "one.js"),
	})
	for yaml, want := range map[string]string{
		harness.Function("mine", "default/node", "one.js"):                                                       "",
		harness.Function("mine", "default/go", "one.js"):                                                         "there is no Environment default/go",
		harness.Function("mine", "default/python", "one.js"):                                                     "there is no Environment default/python", // This very commit removes it.
		harness.Environment("node"):                                                                              "Environment default/node belongs to Repository default/other",
		strings.Replace(harness.Function("mine", "default/node", "one.js"), "GET,POST /mine", "POST /theirs", 1): "the route POST /theirs belongs to Repository default/other",
	} {
		p := Make(Input{Commit: load(t, yaml), Channel: "main", State: state})
		got := ""
		for _, problem := range p.Problems {
			got += specs.FormatProblem(problem)
		}
		if (got == "") != (want == "") || !strings.Contains(got, want) || got != "" && !strings.HasPrefix(got, "app.yaml:") {
			t.Errorf("%s\ngot %q, want %q", yaml, got, want)
		}
	}
}

func TestConfigMapDataStaysOutOfTheRelease(t *testing.T) {
	commit := load(t, harness.Environment("node")+harness.Function("a", "node", "one.js", "configMaps: [look]")+
		"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: look}\ndata: {colour: red}\n")
	p := Make(Input{Commit: commit, State: &live.State{}})
	var stored strings.Builder
	if err := p.Archives[p.Jobs[0].Version.Spec.Committed["look"]](&stored); err != nil || stored.String() != `{"colour":"cmVk"}` {
		t.Errorf("stored %s, %v", &stored, err)
	}
	if p.Content.ConfigMaps[0].Data != nil || commit.ConfigMaps[0].Data == nil {
		t.Errorf("the Release has %v, and the commit %v", p.Content.ConfigMaps[0].Data, commit.ConfigMaps[0].Data)
	}
}

func TestHold(t *testing.T) {
	for _, tc := range []struct {
		before, after int
		message       string
		held          bool
	}{
		{0, 0, "", false}, {1, 0, "", true}, {9, 1, "", false}, {10, 5, "", false}, {10, 4, "", true}, {11, 5, "", true},
		{10, 0, "Tidy\n\nGitfn-Prune: true\n", false},
		{10, 0, "Tidy\r\n\r\ngitfn-prune: True\r\nSigned-off-by: x\r\n", false},
		{10, 0, "Tidy\n\nGitfn-Prune: false\n", true},
		{10, 0, "Explain\n\nTo prune, write\nGitfn-Prune: true\nin the message.\n", true},
		{10, 0, "Explain Gitfn-Prune: true", true},
	} {
		if got := Hold(tc.before, tc.after, func() []string { return []string{"Merge", tc.message} }); (got != "") != tc.held {
			t.Errorf("%+v: %q", tc, got)
		}
	}
}
