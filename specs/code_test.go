package specs_test

import (
	"bytes"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 12\n"

// packing returns a tree whose one function has the path on line 6 and the include on line 7.
func packing(path, include string, code files) files {
	return base.with(code).with(files{
		"a.yaml": doc("Function", "a", "environment: node", "path: "+path, "include: ["+include+"]"),
	})
}

func TestArchiveContent(t *testing.T) {
	for name, tc := range map[string]struct{ tree, want files }{
		"a folder, with its executable bits": {
			packing("fn/", "", files{"fn/a": "a", "fn/bin/run": "#!/bin/sh", "fn/.env": "e", "fn2/b": "b"}),
			files{"fn/a": "a", "fn/bin/run": "#!/bin/sh", "fn/.env": "e"},
		},
		"links read as their targets": {
			packing("fn", "", files{
				"fn/util.js":  "-> ../lib/util.js",
				"fn/lib":      "-> ../alias",
				"alias":       "-> lib/",
				"lib/util.js": "#!u",
			}),
			files{"fn/util.js": "#!u", "fn/lib/util.js": "#!u"},
		},
		"a link within the path": {
			packing("current/a.js", "", files{"current": "-> v/2", "v/2/a.js": "-> ../a.js", "v/a.js": "a"}),
			files{"current/a.js": "a"},
		},
		"patterns, which may overlap": {
			packing("fn", "'lib/**/*.js', 'fn/*', '*/package.json', 'data/**'", files{
				"fn/a":             "a",
				"lib/b.js":         "b",
				"lib/x/y/c.js":     "c",
				"lib/d.md":         "d",
				"lib/package.json": "p",
				"data/e/f":         "f",
			}),
			files{"fn/a": "a", "lib/b.js": "b", "lib/x/y/c.js": "c", "lib/package.json": "p", "data/e/f": "f"},
		},
		"brackets in a name": {
			packing("'[id].js'", "'[slug]/*'", files{"[id].js": "a", "[slug]/b": "b"}),
			files{"[id].js": "a", "[slug]/b": "b"},
		},
		"what a commit holds counts, whatever .gitignore says": {
			packing("fn", "", files{".gitignore": "*.js", "fn/a.js": "a"}),
			files{"fn/a.js": "a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			commit := loadValid(t, tc.tree.commit(), specs.Options{})
			same(t, tc.want, unzip(t, commit, commit.Packages[0].Spec.Source))
		})
	}
}

func TestArchiveRefusals(t *testing.T) {
	for want, tree := range map[string]files{
		`6: helo.js does not exist; use "hello.js"`: packing("helo.js", "", nil),
		"6: ../x is outside the repository":         packing("../x", "", nil),
		"6: /srv/x is an absolute path":             packing("/srv/x", "", nil),
		"7: /hello.js is an absolute path":          packing("hello.js", "/hello.js", nil),
		"7: …visits more than the limit": packing("hello.js",
			"x/*/*/*/*/*/*/*/*/*/*/none",
			files{"x/a": "-> .", "x/b": "-> .", "x/c": "-> .", "x/d": "-> ."}),
		"6: path is one file or folder": packing("'*.js'", "", nil),
		"7: the pattern src/*.py matches no file": packing("hello.js", "src/*.py",
			files{"app/a.py": ""}),
		"7: the pattern [ is malformed": packing("hello.js", "'['", nil),
		"6: lib/common is a submodule": packing("lib", "", files{
			"lib/a":      "",
			"lib/common": submodule,
		}),
		"7: lib/common is a submodule": packing("hello.js", "lib/*/a.js",
			files{"lib/common": submodule}),
		"6: fn/model.bin is a Git LFS pointer": packing("fn", "", files{
			"fn/a":         "",
			"fn/model.bin": lfsPointer,
		}),
		"6: the link fn/a leads out of the repository, to ../..": packing("fn", "", files{"fn/a": "-> ../../x"}),
		"6: the link fn/a leads out of the repository, to /srv":  packing("fn", "", files{"fn/a": "-> /srv/x"}),
		"6: the link fn/a is broken: fn/gone does not exist":     packing("fn", "", files{"fn/a": "-> gone"}),
		"6: the link fn/a forms a loop":                          packing("fn", "", files{"fn/a": "-> a"}),
		"6: the link fn/up forms a loop":                         packing("fn", "", files{"fn/up": "-> .."}),
		"6: the link b/a forms a loop": packing("a", "", files{
			"a/b": "-> ../b",
			"b/a": "-> ../a",
		}),
		"6: the archive has more than the limit of 3 files": packing("fn", "", files{
			"fn/a": "",
			"fn/b": "",
			"fn/c": "",
			"fn/d": "",
		}),
		"6: pack fn/a: the archive grows past the limit": packing("fn", "", files{
			"fn/a": string(make([]byte, 60)),
			"fn/b": "-> a",
		}),
	} {
		t.Run(want, func(t *testing.T) {
			commit := load(t, tree.commit(), specs.Options{
				Limits: specs.Limits{ArchiveFiles: 3, ArchiveBytes: 100},
			})
			expect(t, commit.Problems, "a.yaml:"+want)
			same(t, 0, len(commit.Archives))
		})
	}
}

func TestLiteralsAndZipsAreKeptAsTheyAre(t *testing.T) {
	commit := loadValid(t, base.with(files{
		"a.yaml": doc("Package", "p", "environment: node", "deployment: {path: app.zip}", "source:",
			"  literal: |", "    aGVs", "    bG8="),
		"app.zip": "PK",
	}).commit(), specs.Options{})
	spec := commit.Packages[0].Spec
	for want, archive := range map[string]*v1.Archive{"hello": spec.Source, "PK": spec.Deployment} {
		same(t, &v1.Archive{Checksum: new(v1.ChecksumOf([]byte(want)))}, archive)
		same(t, want, string(content(t, commit, archive)))
	}
}

func TestSpecsAndVarsBehindLinks(t *testing.T) {
	commit := loadValid(t, files{
		"specs": "-> deploy", "deploy/env.yaml": base["env.yaml"],
		"deploy/again.yaml": "-> env.yaml", "deploy/self": "-> .",
		"deploy/more": "-> ../app", "app/a.yaml": function("a", "entrypoint: ${A}"), "app/hello.js": "",
		"vars": "-> stages/prod", "stages/prod": "A=b",
	}.commit(), specs.Options{Vars: "vars"})
	same(t, "app/hello.js", commit.Packages[0].Spec.Source.Path)
	same(t, "b", commit.Functions[0].Spec.Entrypoint)
}

func TestAPlainFolderReadsAsItsCommitWould(t *testing.T) {
	var tracked bytes.Buffer
	entries := []*index.Entry{
		{Name: "fn/dist/kept.js", Mode: filemode.Regular}, {Name: "vendor", Mode: filemode.Submodule},
	}
	if err := index.NewEncoder(&tracked).Encode(&index.Index{Version: 2, Entries: entries}); err != nil {
		t.Fatal(err)
	}
	committed := packing(".", "", files{
		".gitignore": "node_modules/\r\n*.log\r\ndist\r\n", "fn/.gitignore": "!keep.log\n/local\n",
		"fn/keep.log": "", "fn/sub/local": "", "fn/dist/kept.js": "", "fn/run": "#!", "fn/link": "-> run",
	})
	folder := committed.with(files{
		".git/index": tracked.String(), ".git/info/exclude": "notes\n", "notes": "",
		"fn/node_modules/x/a.yaml": function("a"), "fn/debug.log": "", "fn/local": "", "fn/dist/built.js": "",
	})
	same(t, render(t, loadValid(t, committed.commit(), specs.Options{})),
		render(t, loadValid(t, folder.folder(), specs.Options{})))

	commit := load(t,
		folder.with(packing("fn/dist/built.js", "vendor", files{"vendor/a": ""})).folder(),
		specs.Options{})
	expect(t, commit.Problems, "a.yaml:6: fn/dist/built.js exists, but git ignores it",
		"a.yaml:7: vendor is a submodule")
}
