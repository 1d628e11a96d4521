package archive_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/specs/archive"
)

var limits = archive.Limits{Bytes: 1000, Files: 5}

func file(path, content string) archive.File {
	return archive.File{
		Path: path,
		Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil },
	}
}

func sample() []archive.File {
	program := file("pkg/cli.js", "#!/bin/sh")
	program.Executable = true
	return []archive.File{
		file("é.txt", "text"), program, {Path: ".bin/cli", Link: "../pkg/cli.js"}, file("empty", ""),
	}
}

func write(t testing.TB, files []archive.File) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := archive.Write(&out, files); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

type entry struct {
	name    string
	mode    fs.FileMode
	content string
}

// foreign makes a zip as another tool might. An entry with no mode is from Windows.
func foreign(t testing.TB, entries ...entry) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
		if e.mode != 0 {
			header.SetMode(e.mode)
		}
		content, err := w.CreateHeader(header)
		if err == nil {
			_, err = io.WriteString(content, e.content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func unpack(t *testing.T, content []byte, dir string) error {
	z, err := archive.Open(bytes.NewReader(content), int64(len(content)), limits)
	if err != nil {
		return err
	}
	return z.Unpack(t.Context(), dir)
}

// tree describes each file, read through any link.
func tree(t *testing.T, content []byte) map[string]string {
	t.Helper()
	dir, files := t.TempDir(), map[string]string{}
	err := errors.Join(unpack(t, content, dir), fs.WalkDir(os.DirFS(dir), ".",
		func(name string, e fs.DirEntry, err error) error {
			if err != nil || e.IsDir() {
				return err
			}
			info, err := os.Stat(filepath.Join(dir, name))
			if err != nil {
				return err
			}
			text, err := os.ReadFile(filepath.Join(dir, name))
			files[name] = fmt.Sprintf("%s %s", info.Mode()&^0o077, text)
			return err
		}))
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// Every version's name rests on these bytes: a change would restart all functions.
func TestSameFilesAlwaysGiveTheSameBytes(t *testing.T) {
	const want = "33476a56b7ab2577e7ca01d61e9f41a9748ff7621ab926d814750279e0747ee6"
	reversed := sample()
	slices.Reverse(reversed)
	for _, files := range [][]archive.File{sample(), reversed} {
		if got := fmt.Sprintf("%x", sha256.Sum256(write(t, files))); got != want {
			t.Errorf("the sum is %s, want %s", got, want)
		}
	}
}

func TestUnpackKeepsContentLinksAndTheExecutableBit(t *testing.T) {
	want := map[string]string{
		"é.txt":      "-rw------- text",
		"empty":      "-rw------- ",
		"pkg/cli.js": "-rwx------ #!/bin/sh",
		".bin/cli":   "-rwx------ #!/bin/sh",
	}
	if d := cmp.Diff(want, tree(t, write(t, sample()))); d != "" {
		t.Errorf("(-want +got):\n%s", d)
	}
}

func TestUnpackReadsOtherToolsZips(t *testing.T) {
	content := foreign(t, entry{"./", fs.ModeDir, ""}, entry{"./a", fs.ModeSetuid | 0o755, "1"},
		entry{`lib\b`, 0, "2"}, entry{"lib/", fs.ModeDir, ""})
	if d := cmp.Diff(map[string]string{"a": "-rwx------ 1", "lib/b": "-rw------- 2"}, tree(t, content)); d != "" {
		t.Errorf("(-want +got):\n%s", d)
	}
}

func TestWriteRefusesWhatCouldNotBeUnpacked(t *testing.T) {
	for _, files := range [][]archive.File{
		{file("../a", "")}, {file("a", ""), file("a", "")}, {{Path: "a", Link: "../b"}},
	} {
		if _, ok := errors.AsType[*archive.Error](archive.Write(io.Discard, files)); !ok {
			t.Errorf("%v was not refused", files)
		}
	}
}

type refusal struct {
	content []byte
	want    string
}

func faulty(t testing.TB) map[string]refusal {
	const link, plain = fs.ModeSymlink, 0o644
	whole := write(t, sample())
	return map[string]refusal{
		"path that climbs out": {foreign(t, entry{"a/../../b", plain, ""}), "stay inside"},
		"absolute path":        {foreign(t, entry{"/a", plain, ""}), "stay inside"},
		"link that climbs out": {foreign(t, entry{"a/b", link, "../../c"}), `link "a/b" leads out`},
		"absolute link":        {foreign(t, entry{"a", link, "/b"}), `link "a" leads out`},
		"file below a link": {foreign(t, entry{"a", link, "."}, entry{"a/b", plain, ""}),
			`"a" is in the archive twice`},
		"link over a folder": {foreign(t, entry{"a/b", link, ".."}, entry{"a", link, "."}),
			`"a" is in the archive twice`},
		"named pipe": {foreign(t, entry{"a", fs.ModeNamedPipe, ""}), "not a file"},
		"too many bytes": {foreign(t, entry{"a", plain, strings.Repeat("x", 600)}, entry{
			"b", plain, strings.Repeat("x", 401),
		}),
			"limit of 1000 bytes"},
		"too many files": {write(t, append(sample(), file("1", ""), file("2", ""))), "limit of 5 files"},
		"far too many files": {foreign(t, slices.Repeat([]entry{{"a/", fs.ModeDir, ""}}, 25_000)...),
			"limit of 5 files"},
		"too many folders":      {foreign(t, entry{"a/b/c/d/e/f/g", plain, ""}), "limit of 5 files"},
		"name that is too long": {foreign(t, entry{strings.Repeat("a", 300), plain, ""}), "too long"},
		"cut short":             {whole[:len(whole)-30], "cannot be read"},
		"damaged content":       {bytes.Replace(whole, []byte("text"), []byte("TEXT"), 1), "checksum"},
	}
}

func TestFaultyArchivesAreRefusedByName(t *testing.T) {
	for name, c := range faulty(t) {
		err := unpack(t, c.content, t.TempDir())
		if fault, ok := errors.AsType[*archive.Error](err); !ok || !strings.Contains(fault.Message, c.want) {
			t.Errorf("%s: got %v, want an archive.Error with %q", name, err, c.want)
		}
	}
}

type brokenDisk struct{}

func (brokenDisk) ReadAt([]byte, int64) (int, error) { return 0, io.ErrUnexpectedEOF }

func TestFailureToReadIsNotTheArchivesFault(t *testing.T) {
	_, err := archive.Open(brokenDisk{}, 100, limits)
	if _, blamed := errors.AsType[*archive.Error](err); blamed || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %#v, want the reader's error", err)
	}
}

func FuzzUnpackStaysInsideItsFolderAndLimits(f *testing.F) {
	f.Add(write(f, sample()))
	for _, c := range faulty(f) {
		if len(c.content) < 10_000 {
			f.Add(c.content)
		}
	}
	f.Fuzz(staysInside)
}

// No mutation of a link's target gets past a zip's checksum, so this makes the zip from a listing.
func FuzzUnpackOfLinks(f *testing.F) {
	// Each link stays inside if read as text, but the system would climb from where a/up leads.
	f.Add("a/up>..\nout>a/up/..")
	f.Add("a/b/\na/b/c>../..\nd>a/b/c\nd/e\n./f\\g")
	f.Fuzz(func(t *testing.T, listing string) {
		var entries []entry
		for line := range strings.SplitSeq(listing[:min(len(listing), 5000)], "\n") {
			if name, target, isLink := strings.Cut(line, ">"); isLink && !strings.HasSuffix(name, "/") {
				entries = append(entries, entry{name, fs.ModeSymlink, target})
			} else {
				entries = append(entries, entry{name: name})
			}
		}
		staysInside(t, foreign(t, entries[:min(len(entries), 8)]...))
	})
}

func staysInside(t *testing.T, content []byte) {
	parent, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(parent, "code")
	if err := unpack(t, content, dir); err != nil {
		if _, ok := errors.AsType[*archive.Error](err); !ok {
			t.Errorf("%v is no archive.Error", err)
		}
	}
	var files int
	var size int64
	err = filepath.Walk(parent, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == parent {
			return err
		}
		if target, err := filepath.EvalSymlinks(name); err == nil && !strings.HasPrefix(target+"/", dir+"/") {
			t.Errorf("%s is at %s", name, target)
		}
		if info.Mode().IsRegular() {
			files, size = files+1, size+info.Size()
		}
		return nil
	})
	if err := errors.Join(err, limits.Check(files, size)); err != nil {
		t.Error(err)
	}
}
