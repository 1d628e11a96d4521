package crds_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"gitfn.dev/gitfn/deploy/crds"
	"gitfn.dev/gitfn/specs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func compile(t *testing.T) *jsonschema.Schema {
	text, err := crds.EditorSchema()
	check(t, err)
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	check(t, err)
	compiler := jsonschema.NewCompiler()
	check(t, compiler.AddResource("gitfn.schema.json", parsed))
	schema, err := compiler.Compile("gitfn.schema.json")
	check(t, err)
	return schema
}

func documents(t *testing.T, text string) (all []any) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		all = append(all, document)
	}
}

func TestSchemaAcceptsEveryExample(t *testing.T) {
	schema, own := compile(t), 0
	check(t, filepath.WalkDir("../../examples", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "node_modules" {
			return fs.SkipDir
		} else if err != nil || !slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(path)) {
			return err
		}
		text, err := os.ReadFile(path)
		own += bytes.Count(text, []byte("gitfn.dev/v1"))
		for _, document := range documents(t, string(text)) {
			if err := schema.Validate(document); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		return err
	}))
	if own < 20 {
		t.Errorf("found only %d documents of gitfn's", own)
	}
}

func TestSchemaJudgesOnlyOurDocuments(t *testing.T) {
	const function = "apiVersion: gitfn.dev/v1\nkind: Function\nmetadata: {name: a}\nspec: "
	schema := compile(t)
	for text, fault := range map[string]string{
		"apiVersion: apps/v1\nkind: Deployment\nspec: {replicas: 1}":            "",
		"apiVersion: fission.io/v1\nkind: Function\nspec: {InvokeStrategy: {}}": "",
		"kind: Function\nname: of another tool":                                 "",
		"- a list":                                                              "",
		"a text":                                                                "",
		"---":                                                                   "",
		"apiVersion: gitfn.dev/v1\nkind: Repository\nmetadata: {name: a}\nspec: {}":  "",
		function + "{package: a}\nstatus: {version: a}":                              "",
		function + "{package: a, timeuot: 5s}":                                       "timeuot",
		function + "{package: a, env: [{name: A, valu: b}]}":                         "valu",
		function + "{package: a}\nroute: GET /a":                                     "route",
		function + "{package: a, timeout: 5}":                                        "/spec/timeout",
		function + "{package: a, minInstances: many}":                                "/spec/minInstances",
		function + "{package: a, minInstances: -1}":                                  "/spec/minInstances",
		function + "{package: a, secrets: db}":                                       "/spec/secrets",
		function + "{package: a, checks: [{method: FETCH}]}":                         "/spec/checks/0/method",
		function + "{package: a, resources: {limits: {memory: lots}}}":               "/spec/resources/limits/memory",
		"apiVersion: gitfn.dev/v1\nkind: Function\nmetadata: {nam: a}\nspec: {}":     "'nam'",
		"apiVersion: gitfn.dev/v1\nkind: Lambda\nmetadata: {name: a}":                "/kind",
		"apiVersion: gitfn.dev/v1\nkind: TimeTrigger\nmetadata: {name: a}\nspec: {}": "cron",
	} {
		err := schema.Validate(documents(t, text)[0])
		if (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
			t.Errorf("%s\ngot %v, want a fault with %q", text, err, fault)
		}
	}
}

// The loader is the judge: whatever it still takes after one value has been changed, the schema must take.
func TestSchemaAcceptsWhatTheLoaderDoes(t *testing.T) {
	text, err := os.ReadFile("testdata/specs.yaml")
	check(t, err)
	schema, all := compile(t), documents(t, string(text))
	tree := fstest.MapFS{"a.js": {}, "lib.js": {}, "vars.env": {Data: []byte("EMPTY=\n")}}
	encode := func(i int, document any) {
		text, err := yaml.Marshal(document)
		check(t, err)
		tree[strconv.Itoa(i)+".yaml"] = &fstest.MapFile{Data: text}
	}
	problems := func() any {
		commit, err := new(specs.Loader).Load(tree, specs.Options{Vars: "vars.env"})
		check(t, err)
		if len(commit.Problems) == 0 {
			return nil
		}
		return commit.Problems
	}
	for i, document := range all {
		encode(i, document)
	}
	if found := problems(); found != nil {
		t.Fatal(found)
	}
	for i, document := range all {
		for _, changed := range variants(document) {
			if err := schema.Validate(changed); err != nil && changed != nil {
				if encode(i, changed); problems() == nil {
					t.Errorf("only the loader takes\n%s%v", tree[strconv.Itoa(i)+".yaml"].Data, err)
				}
			}
		}
		encode(i, document)
	}
}

// variants returns value, and copies of it with one part left out or written another way.
func variants(value any) []any {
	all := []any{value, nil}
	switch typed := value.(type) {
	case map[string]any:
		for key, inner := range typed {
			for _, changed := range variants(inner) {
				other := maps.Clone(typed)
				other[key] = changed
				all = append(all, other)
			}
			without := maps.Clone(typed)
			delete(without, key)
			all = append(all, without)
		}
		return all
	case []any:
		for i, item := range typed {
			for _, changed := range variants(item) {
				all = append(all, slices.Replace(slices.Clone(typed), i, i+1, changed))
			}
		}
		return append(all, []any{})
	}
	text, _ := yaml.Marshal(value) // A single value always encodes.
	written := strings.Trim(string(text), "\"'\n")
	return append(all, written, "${EMPTY:-"+written+"}", "${EMPTY}", "", 0, 1.5, true, "Off")
}
