package plan

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
)

// within puts every document in a namespace.
func within(namespace, yaml string) string {
	return strings.ReplaceAll(yaml, "metadata: {", "metadata: {namespace: "+namespace+", ")
}

// routed returns a namespace's specs with one function, f, which is marked for heir unless that is empty.
func routed(namespace, route, heir string) string {
	name := "f"
	if heir != "" {
		name += ", annotations: {gitfn.dev/handover: " + heir + "}"
	}
	return within(namespace, harness.Object("Function", name, "environment: lib/node", "path: one.js", "route: "+route))
}

func wantProblems(t *testing.T, problems []v1.Problem, want string) {
	t.Helper()
	var lines []string
	for _, problem := range problems {
		lines = append(lines, specs.FormatProblem(problem))
	}
	if got := strings.Join(lines, "\n"); (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUngranted(t *testing.T) {
	granted := grants.Grants{
		{Namespace: "a", Namespaces: []string{"ops", "gitfn-*"}}, {Namespace: "ops", Privileged: true, Hosts: []string{"ops.test"}},
	}
	node, privileged := harness.Environment("node"), harness.Environment("node", "podSpec:", "  dnsPolicy: None", "  hostPID: true")
	bare := func(content string) string {
		return harness.Object("Package", "p", "environment: lib/node", "deployment:", "  checksum: {type: sha256, sum: "+v1.ChecksumOf([]byte(content)).Sum+"}")
	}
	for name, tc := range map[string]struct{ yaml, want string }{
		"its own namespace":        {within("a", node), ""},
		"a granted namespace":      {within("ops", privileged), ""},
		"another namespace":        {within("b", node), "app.yaml:4: a Repository in namespace a may not write to namespace b"},
		"gitfn's, even if granted": {within("gitfn-system", node), "app.yaml:4: the namespace gitfn-system is gitfn's own"},
		"a privilege":              {within("a", privileged), "app.yaml:9: podSpec.hostPID is not granted to namespace a"},
		"a borrowed privilege": {
			within("a", harness.Function("f", "ops/node", "one.js")) + within("ops", privileged), "app.yaml:6: in Environment ops/node, podSpec.hostPID is not granted to namespace a",
		},
		"another's host":         {routed("a", "GET ops.test/x", ""), "app.yaml:8: the host ops.test is granted to another namespace"},
		"a checksum alone":       {within("a", bare("theirs")), "app.yaml:8: a checksum alone"},
		"a checksum of its code": {within("a", bare("hi")+harness.Object("Package", "q", "environment: lib/node", "source: {literal: aGk=}")), ""},
	} {
		t.Run(name, func(t *testing.T) {
			wantProblems(t, Ungranted(load(t, tc.yaml), granted, "a", "gitfn-system"), tc.want)
		})
	}
}

func TestOutsideEnvironmentLendsNoPrivilege(t *testing.T) {
	state := serving(t, map[string]string{"lib": within("lib", harness.Environment("node", "podSpec: {hostPID: true}"))})
	state.Grants = grants.Grants{{Namespace: "lib", Privileged: true}, {Namespace: "a", Privileged: true}}
	_, problems := Outside(load(t, routed("a", "GET /a", "")+routed("b", "GET /b", "")), "main", state)
	if wantProblems(t, problems, "app.yaml:14: in Environment lib/node, podSpec.hostPID is not granted to namespace b"); len(problems) != 1 {
		t.Errorf("%v", problems)
	}
}

func TestConflicts(t *testing.T) {
	// The commit is for a/main. The other Repository is b/main, and loose routes are in c.
	for name, tc := range map[string]struct{ theirs, loose, had, mine, want string }{
		"apart":                          {theirs: routed("b", "GET /b/*", ""), mine: routed("a", "GET /a", "")},
		"a more specific route":          {theirs: routed("b", "GET /b/*", ""), mine: routed("a", "GET /b/pay", ""), want: "GET /b/pay overlaps GET /b (prefix), which belongs to another tenant"},
		"a wider route":                  {theirs: routed("b", "GET /b", ""), mine: routed("a", "GET /*", ""), want: "overlaps"},
		"their host":                     {theirs: routed("b", "GET b.test/b", ""), mine: routed("a", "GET b.test:81/a", ""), want: "the host b.test belongs to another tenant"},
		"a host granted to both":         {theirs: routed("b", "GET both.test/b", ""), mine: routed("a", "GET both.test/a", "")},
		"an overlap there":               {theirs: routed("b", "GET both.test/*", ""), mine: routed("a", "GET both.test/a", ""), want: "overlaps"},
		"a host over a hostless route":   {theirs: routed("b", "GET /b", ""), mine: routed("a", "GET any.test/b", ""), want: "overlaps"},
		"unless it is granted":           {theirs: routed("b", "GET /b", ""), mine: routed("a", "GET both.test/b", "")},
		"a hostless route under a host":  {theirs: routed("b", "GET b.test/*", ""), mine: routed("a", "GET /a", "")},
		"what is live stays":             {theirs: routed("b", "GET /a", ""), had: routed("a", "GET a.test/a", ""), mine: routed("a", "GET a.test/a", "")},
		"a loose route":                  {loose: routed("c", "GET /c", ""), mine: routed("a", "GET /c", ""), want: "belongs to another tenant"},
		"one that would be left out":     {loose: routed("c", "GET c.test/c", ""), mine: routed("a", "GET /c", ""), want: "overlaps one of another tenant"},
		"a loose route of its own":       {loose: routed("a", "GET /c", ""), mine: routed("a", "GET /c", "")},
		"a name":                         {theirs: routed("a", "GET /b", ""), mine: routed("a", "GET /a", ""), want: "Function a/f belongs to another tenant"},
		"a marked name and route":        {theirs: routed("a", "GET /b", "a/main"), mine: routed("a", "GET /b", "")},
		"a marked route by another name": {theirs: routed("b", "GET b.test/b", "a/main"), mine: routed("a", "GET b.test/b", "")},
		"marked for a third":             {theirs: routed("a", "GET /b", "c/main"), mine: routed("a", "GET /b", ""), want: "belongs to"},
		"what it gave away":              {theirs: routed("a", "GET /b", ""), had: routed("a", "GET /b", "b/main"), mine: routed("a", "GET /b", "b/main")},
		"with the mark taken off":        {theirs: routed("a", "GET /b", ""), had: routed("a", "GET /b", "b/main"), mine: routed("a", "GET /b", ""), want: "belongs to"},
		"a mark on what it never had":    {theirs: routed("b", "GET /b", ""), mine: routed("a", "GET /b", "b/main"), want: "belongs to"},
		"marked for each other":          {theirs: routed("a", "GET /b", "a/main"), had: routed("a", "GET /b", ""), mine: routed("a", "GET /b", "b/main"), want: "belongs to"},
	} {
		t.Run(name, func(t *testing.T) {
			state := &live.State{
				Channels: map[string]*live.Channel{}, Loose: &live.Group{HTTPTriggers: load(t, tc.loose).HTTPTriggers},
				Grants: grants.Grants{{Namespace: "[ab]", Hosts: []string{"both.test"}}},
			}
			for namespace, yaml := range map[string]string{"a": tc.had, "b": tc.theirs} {
				content := Make(Input{Commit: load(t, yaml), State: &live.State{}}).Content
				state.Channels[namespace] = &live.Channel{
					Repository: types.NamespacedName{Namespace: namespace, Name: "main"}, Owned: &live.Owned{Content: content, Index: content.Index()},
				}
			}
			problems := Conflicts(load(t, tc.mine), "a", state)
			wantProblems(t, problems, tc.want)
			if text := fmt.Sprint(problems); strings.Contains(text, "b/main") || strings.Contains(text, "namespace") {
				t.Errorf("another tenant is named: %s", text)
			}
		})
	}
}
