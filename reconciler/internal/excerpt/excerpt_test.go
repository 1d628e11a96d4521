package excerpt

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	v1 "gitfn.dev/gitfn/specs/v1"
)

const function = "apiVersion: gitfn.dev/v1\nkind: Function\nspec:\n  secrets: [db]\n"

func excerptsOf(problem v1.Problem, files map[string]string) []Excerpt {
	tree := fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return NewReader(tree).For(problem)
}

func TestNoLineOfASecretIsShown(t *testing.T) {
	for name, content := range map[string]string{
		"plain":             "apiVersion: v1\nkind: Secret\nstringData:\n  password: hunter2\n",
		"mistyped kind":     "apiVersion: v1\nkind: Secrt\ndata:\n  password: hunter2\n",
		"mistyped field":    "apiVersion: v1\nkind: 'secret'\ndate:\n  password: hunter2\n",
		"flow style":        `{"kind": "Secret", "data": {"password": "hunter2"}}`,
		"beside a function": function + "---\nkind: Secret\ndata: {password: hunter2}\n---\n" + function,
		"no separator":      function + "kind: Secret\ndata: {password: hunter2}\n",
		"cut in two":        "kind: Secret\nstringData:\n  key: |\n---\n  hunter2\n",
		"in a list":         "items:\n- {kind: ConfigMap, data: {a: b}}\n- {kind: Secrt, data: {password: hunter2}}\n",
		"UTF-16":            strings.Join(strings.Split("kind: Secret\n", ""), "\x00") + "hunter2",
	} {
		for line := range 14 {
			for _, excerpt := range excerptsOf(v1.Problem{File: "a.yaml", Line: line, ClashesWith: v1.Position{File: "a.yaml", Line: line}}, map[string]string{"a.yaml": content}) {
				if strings.Contains(strings.Join(excerpt.Lines, ""), "hunter2") {
					t.Errorf("%s, at line %d: %q", name, line, excerpt.Lines)
				}
			}
		}
	}
}

func TestExcerpts(t *testing.T) {
	files := map[string]string{
		"app.yaml":      "\ufeffkind: Secret\r\n---\r\n" + strings.ReplaceAll(function, "\n", "\r\n"),
		"settings.yaml": "kind: ConfigMap\ndata:\n  a: " + strings.Repeat("é", 300),
		"prod.env":      "TOKEN=hunter2\n",
		"fn/one.js":     "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n",
		"fn/a/main.go":  "package a\n",
		"fn/b/main.go":  "package b\n",
		"fn/view.py":    "import nothing\n",
	}
	for name, tc := range map[string]struct {
		problem v1.Problem
		want    []Excerpt
	}{
		"a spec keeps to its document": {v1.Problem{File: "app.yaml", Line: 4}, []Excerpt{
			{File: "app.yaml", Line: 4, First: 2, Lines: []string{"---", "apiVersion: gitfn.dev/v1", "kind: Function", "spec:", "  secrets: [db]"}},
		}},
		"a Secret is withheld": {v1.Problem{File: "app.yaml", Line: 1}, []Excerpt{{File: "app.yaml", Line: 1, Withheld: true}}},
		"past the end, and long": {v1.Problem{File: "settings.yaml", Line: 4}, []Excerpt{
			{File: "settings.yaml", Line: 3, First: 1, Lines: []string{"kind: ConfigMap", "data:", "  a: " + strings.Repeat("é", 235) + "…"}},
		}},
		"the other side of a clash": {v1.Problem{File: "gone.yaml", Line: 1, ClashesWith: v1.Position{File: "app.yaml", Line: 6}}, []Excerpt{
			{File: "app.yaml", Line: 6, First: 2, Lines: []string{"---", "apiVersion: gitfn.dev/v1", "kind: Function", "spec:", "  secrets: [db]"}},
		}},
		"a clash that a function makes up": {v1.Problem{Message: "GET / is routed both at settings.yaml:1 and at a.yaml:1"}, nil},
		"no variables":                     {v1.Problem{File: "prod.env", Line: 1}, nil},
		"a stack names one place twice": {v1.Problem{Message: "fn/one.js:6\nat f (fn/one.js:7:1)\nat node_modules/x/y.js:1"}, []Excerpt{
			{File: "fn/one.js", Line: 6, First: 2, Lines: strings.Fields("2 3 4 5 6 7 8 9 10")},
		}},
		"Python": {v1.Problem{Message: `File "fn/view.py", line 1, in <module>`}, []Excerpt{{File: "fn/view.py", Line: 1, First: 1, Lines: []string{"import nothing"}}}},
		"from the function's folder": {v1.Problem{Message: "function b cannot be built\n./main.go:1:2: no"}, []Excerpt{
			{File: "fn/b/main.go", Line: 1, First: 1, Lines: []string{"package b"}},
		}},
		"no guess": {v1.Problem{Message: "function c cannot be built\n./main.go:1:2: no\nfn/one.js:99999999999999999999"}, nil},
	} {
		if diff := cmp.Diff(tc.want, excerptsOf(tc.problem, files)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
