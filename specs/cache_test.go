package specs_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"gitfn.dev/gitfn/specs"
)

// monorepo has a folder for each function, and shared code.
func monorepo(functions int, oneSpecFile bool) files {
	tree := files{
		"env.yaml": doc("Environment", "node", "runtime: {language: node}",
			"defaults: {env: [{name: STAGE, value: '${STAGE}'}]}"),
		"vars": "STAGE=prod", ".specignore": "old/", "lib/db.js": "db", "package.json": "{}",
	}
	var all []string
	for i := range functions {
		name := fmt.Sprint("f", i)
		tree["fn/"+name+"/index.js"] = name
		if oneSpecFile {
			all = append(all, doc("Function", name, "environment: node", "path: fn/"+name,
				"include: [lib, '*.json']", "route: /"+name))
		} else {
			tree["fn/"+name+"/spec.yaml"] = doc("Function", name, "environment: node",
				"path: index.js", "include: [../../lib, '../../*.json']", "route: /"+name)
		}
	}
	tree["all.yaml"] = join(all...)
	return tree
}

var withVars = specs.Options{Vars: "vars"}

func TestAReloadReadsOnlyWhatChanged(t *testing.T) {
	var loader specs.Loader
	tree := monorepo(3, false)
	before, err := loader.Load(tree.commit(), withVars)
	if err != nil {
		t.Fatal(err)
	}
	changed := tree.with(files{"fn/f1/index.js": "new"}).commit()
	after, err := loader.Load(changed, withVars)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, after.Problems)
	// The last three are the one archive that has to be hashed again.
	same(t, []string{".", "fn", "fn/f1", "fn/f1/index.js", "lib/db.js", "package.json"}, changed.reads)
	if after.Packages[0] != before.Packages[0] || after.Functions[1] != before.Functions[1] {
		t.Error("objects that did not change were made again")
	}
	same(t, "f1", unzip(t, before, before.Packages[1].Spec.Source)["fn/f1/index.js"])
	same(t, "new", unzip(t, after, after.Packages[1].Spec.Source)["fn/f1/index.js"])
}

// choices are the contents that each file may have. "" is for no file.
var choices = map[string][]string{
	"env.yaml": {base["env.yaml"], base["env.yaml"] + "  defaults: {timeout: '${T:-1s}', configMaps: [c]}"},
	"a.yaml": {doc("Function", "a", "environment: node", "path: fn", "include: [lib/*.js]", "route: /a"),
		function("a"), ""},
	"root.yaml":        {doc("Function", "root", "environment: node", "path: ."), ""},
	"c.yaml":           {"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {a: '${T:-b}'}", ""},
	"vars":             {"T=2s", "T=3s", "OTHER=1"},
	".specignore":      {"root.yaml", "c.yaml", ""},
	"hello.js":         {"1", "2"},
	"fn/index.js":      {"1", "#!"},
	"fn/util.js":       {"-> ../alias/util.js", "own"},
	"alias":            {"-> lib", "-> other"},
	"lib/util.js":      {"1", "2", "-> ../hello.js"},
	"lib/new.js":       {"1", ""},
	"other/util.js":    {"3", "4", "4", "4", lfsPointer},
	"old/specs/f.yaml": {fissionApp("include: [src/*]"), fissionApp("include: [src/a.py]"), ""},
	"old/src/a.py":     {"1", "2"},
	"old/src/b.py":     {"1", ""},
}

func TestReloadsAgreeWithFreshLoads(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), slices.Sorted(maps.Keys(choices))
	tree, options, valid := files{}, withVars, 0
	for _, name := range names {
		tree[name] = choices[name][0]
	}
	var loader specs.Loader
	for range 500 {
		name := names[random.IntN(len(names))]
		if tree[name] = choices[name][random.IntN(len(choices[name]))]; tree[name] == "" {
			delete(tree, name)
		}
		if random.IntN(20) == 0 {
			options.Host = fmt.Sprint("host", random.IntN(2))
		}
		// A load that fails must leave nothing behind.
		damaged := tree.commit()
		if damaged.broken = name; random.IntN(3) == 0 {
			_, _ = loader.Load(damaged, options)
		}
		got, err := loader.Load(tree.commit(), options)
		if err != nil {
			t.Fatal(err)
		}
		want := load(t, tree.commit(), options)
		same(t, []any{want.Objects, want.Problems, want.Warnings, want.Positions, len(want.Archives)},
			[]any{got.Objects, got.Problems, got.Warnings, got.Positions, len(got.Archives)})
		if t.Failed() {
			t.Fatalf("after a change of %s in %q", name, tree)
		}
		if len(got.Problems) == 0 {
			valid++
		}
	}
	if valid < 100 {
		t.Errorf("only %d of the trees were valid", valid)
	}
}

func TestAFailedReadFailsTheLoad(t *testing.T) {
	tree := monorepo(2, false).with(files{"lib/link": "-> db.js"})
	whole := tree.commit()
	want := render(t, loadValid(t, whole, withVars))
	for _, name := range whole.reads {
		var loader specs.Loader
		damaged := tree.commit()
		damaged.broken = name
		if commit, err := loader.Load(damaged, withVars); commit != nil || !errors.Is(err, errBroken) {
			t.Fatalf("with %s unreadable, got %v and %v", name, commit, err)
		}
		commit, err := loader.Load(tree.commit(), withVars)
		if err != nil {
			t.Fatal(err)
		}
		same(t, want, render(t, commit))
	}
}

// BenchmarkReload measures a load after one function's code has changed.
func BenchmarkReload(b *testing.B) {
	for _, functions := range []int{1000, 5000} {
		for _, oneSpecFile := range []bool{false, true} {
			b.Run(fmt.Sprintf("functions=%d/oneSpecFile=%t", functions, oneSpecFile), func(b *testing.B) {
				tree := monorepo(functions, oneSpecFile)
				commits := []*gitTree{tree.commit(), tree.with(files{"fn/f7/index.js": "changed"}).commit()}
				var loader specs.Loader
				reload := func() {
					slices.Reverse(commits)
					commit, err := loader.Load(commits[0], withVars)
					if err != nil || len(commit.Problems) > 0 || len(commit.Functions) != functions {
						b.Fatal(err, commit.Problems)
					}
				}
				reload()
				b.ReportAllocs()
				for b.Loop() {
					reload()
				}
			})
		}
	}
}
