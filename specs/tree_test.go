package specs_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// files maps paths to content. "-> target" is a link, submodule is one, and a
// script that starts with #! is executable.
type files map[string]string

const submodule = "(submodule)"

func (f files) with(changes files) files {
	merged := maps.Clone(f)
	maps.Copy(merged, changes)
	return merged
}

func (f files) folder() fstest.MapFS {
	folder := fstest.MapFS{}
	for name, content := range f {
		file := &fstest.MapFile{Data: []byte(content), Mode: 0o644}
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			file.Data, file.Mode = []byte(target), fs.ModeSymlink
		} else if content == submodule {
			file.Mode = fs.ModeIrregular
		} else if strings.HasPrefix(content, "#!") {
			file.Mode = 0o755
		}
		folder[name] = file
	}
	return folder
}

// gitTree behaves as a commit's tree: its entries have IDs, and it follows no links.
type gitTree struct {
	files   fstest.MapFS
	folders map[string][]fs.DirEntry
	reads   []string
	broken  string // A path that cannot be read.
}

type gitEntry struct {
	fs.DirEntry
	id string
}

func (e gitEntry) ContentID() string { return e.id }

var errBroken = errors.New("object not found")

func (f files) commit() *gitTree {
	g := &gitTree{files: f.folder(), folders: map[string][]fs.DirEntry{".": nil}}
	// Backwards, all that is in a folder comes before the folder.
	names := map[string]bool{}
	for name := range f {
		for ; name != "."; name = path.Dir(name) {
			names[name] = true
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(names))) {
		file, hash := g.files[name], sha256.New()
		if file == nil {
			file = &fstest.MapFile{Mode: fs.ModeDir}
		}
		hash.Write(file.Data)
		slices.Reverse(g.folders[name])
		for _, entry := range g.folders[name] {
			info, _ := entry.Info()
			fmt.Fprintln(hash, entry.Name(), info.Mode(), entry.(gitEntry).id)
		}
		info, _ := fstest.MapFS{path.Base(name): file}.Lstat(path.Base(name))
		g.folders[path.Dir(name)] = append(g.folders[path.Dir(name)], gitEntry{
			fs.FileInfoToDirEntry(info), string(hash.Sum(nil)),
		})
	}
	return g
}

func (g *gitTree) read(name string) error {
	g.reads = append(g.reads, name)
	if name == g.broken {
		return errors.Join(errBroken, fs.ErrNotExist)
	}
	return nil
}

func (g *gitTree) Open(name string) (fs.File, error) {
	if file := g.files[name]; file == nil || !file.Mode.IsRegular() {
		return nil, fs.ErrInvalid
	}
	if err := g.read(name); err != nil {
		return nil, err
	}
	return g.files.Open(name)
}

func (g *gitTree) ReadDir(name string) ([]fs.DirEntry, error) { return g.folders[name], g.read(name) }
func (g *gitTree) Lstat(name string) (fs.FileInfo, error)     { return g.files.Lstat(name) }
func (g *gitTree) ReadLink(name string) (string, error) {
	return string(g.files[name].Data), g.read(name)
}

func load(t testing.TB, tree fs.FS, options specs.Options) *specs.Commit {
	t.Helper()
	commit, err := new(specs.Loader).Load(tree, options)
	if err != nil {
		t.Fatal(err)
	}
	return commit
}

func loadValid(t testing.TB, tree fs.FS, options specs.Options) *specs.Commit {
	t.Helper()
	commit := load(t, tree, options)
	expect(t, commit.Problems)
	return commit
}

// expect checks that there is one problem for each pattern, in which … stands for any text.
func expect(t testing.TB, problems []v1.Problem, patterns ...string) {
	t.Helper()
	var lines []string
	ok := len(problems) == len(patterns)
	for i, problem := range problems {
		lines = append(lines, specs.FormatProblem(problem))
		ok = ok && matches(lines[i], patterns[i]) && strings.Contains(problem.Message, "; ")
	}
	if !ok {
		t.Fatalf("got:\n%s\nwant:\n%s", strings.Join(lines, "\n"), strings.Join(patterns, "\n"))
	}
}

func matches(line, pattern string) bool {
	parts := strings.Split(pattern, "…")
	rest, ok := strings.CutPrefix(line, parts[0])
	for _, part := range parts[1:] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok
}

// content returns an archive's bytes, having checked them against its checksum.
func content(t testing.TB, commit *specs.Commit, archive *v1.Archive) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := commit.Archives[*archive.Checksum](&out); err != nil {
		t.Fatal(err)
	}
	if got := v1.ChecksumOf(out.Bytes()); got != *archive.Checksum {
		t.Fatalf("the archive's checksum is %v, but it was given as %v", got, archive.Checksum)
	}
	return out.Bytes()
}

func unzip(t testing.TB, commit *specs.Commit, archive *v1.Archive) files {
	t.Helper()
	packed := content(t, commit, archive)
	reader, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		t.Fatal(err)
	}
	unpacked := files{}
	for _, file := range reader.File {
		in, err := file.Open()
		if err != nil {
			t.Fatal(err)
		}
		data, _ := io.ReadAll(in)
		if isScript := bytes.HasPrefix(data, []byte("#!")); isScript != (file.Mode()&0o100 != 0) {
			t.Errorf("%s has the mode %v", file.Name, file.Mode())
		}
		unpacked[file.Name] = string(data)
	}
	return unpacked
}

// doc returns a document whose spec starts on its fifth line.
func doc(kind, name string, spec ...string) string {
	return fmt.Sprintf("apiVersion: gitfn.dev/v1\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n",
		kind, name, strings.Join(spec, "\n  "))
}

// function returns a Function whose further fields start on its seventh line.
func function(name string, spec ...string) string {
	return doc("Function", name, append([]string{"environment: node", "path: hello.js"}, spec...)...)
}

func join(documents ...string) string { return strings.Join(documents, "---\n") }

var base = files{"env.yaml": doc("Environment", "node", "runtime: {language: node}"), "hello.js": "hello"}
