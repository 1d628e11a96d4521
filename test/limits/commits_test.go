package limits

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

const (
	script = "#!/bin/sh\nprintf tried\n"
	// specFile defines the function that each case tries.
	specFile = "case/app.yaml"
)

// commitCase is a commit that is near a limit, or far past it.
type commitCase struct {
	name string
	// write fills the folder case.
	write func(*gitserver.Repo)
	// refusal is how the limit is named. Without one, the commit goes live.
	refusal string
	// raised says that it goes live with the limits of raise.
	raised bool
	costly bool
	// pushOnly is for what `gitfn validate` does not look into.
	pushOnly bool
}

var raise = []string{"--max-spec-size=5Mi", "--max-spec-depth=200", "--max-literal-size=2Mi", "--max-archive-size=600Mi", "--max-archive-files=110000"}

func commitCases() []commitCase {
	const size, depth, literal, bytes, files = "limit of 4194304 bytes", "limit of 100 levels", "limit of 262144 bytes", "limit of 536870912 bytes", "limit of 100000 files"
	return []commitCase{
		{name: "a spec of 4 MiB", write: specOf(4<<20, "#", " ", "")},
		{name: "a spec of a byte more", write: specOf(4<<20+1, "#", " ", ""), refusal: size, raised: true},
		{name: "a spec of 200 MiB", write: specOf(200<<20, "#", " ", ""), refusal: size, costly: true},
		{name: "a spec of two million values", write: specOf(4<<20, "---\na: [", "1,", "1]"), costly: true},
		{name: "a spec of a million mistakes", write: specOf(4<<20, "  secrets: [", "{}, ", "{}]"), refusal: "secrets[0] must be", costly: true},
		{name: "a spec of 50,000 unknown fields", write: spec(unknownFields(50_000)), refusal: `unknown field "f0"`},
		{name: "a spec of two million mistakes", write: specOf(4<<20, "  secrets: [", "_,", "_]"), refusal: "limit of 1048576 values", costly: true},
		{name: "aliases for a million values", write: spec(aliases(6, "[%s]"))},
		{name: "a ConfigMap of over a million values", write: spec(aliases(6, "[%s]") + "\napiVersion: v1\nkind: ConfigMap"), refusal: "limit of 1048576 values"},
		{name: "aliases for 10^30 values", write: spec(aliases(30, "[%s]")), refusal: size},
		{name: "merges for 10^30 values", write: spec(aliases(30, "{<<: [%s]}")), refusal: size},
		{name: "an alias within itself", write: spec("---\na: &a [*a]\n"), refusal: depth},
		{name: "specs for 10 GiB", write: manySpecs(10_000), refusal: "limit of 268435456 bytes", costly: true},

		{name: "100 levels", write: spec(nested(100))},
		{name: "101 levels", write: spec(nested(101)), refusal: depth, raised: true},
		{name: "a million levels", write: spec(nested(1_000_000)), refusal: depth},

		{name: "a literal of 256 KiB", write: literalOf(padded(256 << 10))},
		{name: "a literal of a byte more", write: literalOf(padded(256<<10 + 1)), refusal: literal, raised: true},
		{name: "a literal of 2 MiB", write: literalOf(padded(2 << 20)), refusal: literal, raised: true},

		{name: "code of 512 MiB", write: codeOf(512<<20, 2), costly: true},
		{name: "code of a byte more", write: codeOf(512<<20+1, 2), refusal: bytes, raised: true, costly: true},
		{name: "code of 2 GiB", write: codeOf(2<<30, 2), refusal: bytes, costly: true},
		{name: "links for 10 GiB", write: linked(1<<20, 10_000), refusal: bytes},
		{name: "a zip for 2 GiB", write: zipped(zipBomb(2<<10, 1<<20)), refusal: bytes, pushOnly: true},
		{name: "a zip that hides its size", write: zipped(zipBomb(2<<10, 10)), refusal: "the zip cannot be read", pushOnly: true},
		{name: "a literal zip for a terabyte", write: literalOf(zipBomb(1, 1<<40)), refusal: bytes, pushOnly: true},

		{name: "100,000 files", write: codeOf(1<<10, 100_000), costly: true},
		{name: "one file more", write: codeOf(1<<10, 100_001), refusal: files, raised: true, costly: true},
		{name: "a zip of five million files", write: func(r *gitserver.Repo) { zipped(crowdedZip(5_000_000))(r) }, refusal: files, pushOnly: true, costly: true},
		{name: "folders for 10^12 files", write: treeBomb(12, 10), refusal: "files and folders", pushOnly: true, costly: true},

		{name: "5,000 functions", write: functions(5000), costly: true},
		{name: "one function more", write: functions(5001), refusal: "limit of 5000 functions"},
		{name: "100,000 functions", write: functions(100_000), refusal: "limit of 5000 functions", costly: true},
	}
}

func TestCommits(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"default": nil, "raised": raise} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var cheap []commitCase
			for _, c := range commitCases() {
				if flags != nil {
					c.refusal = ""
				}
				switch {
				case flags != nil && !c.raised:
				case !c.costly:
					cheap = append(cheap, c)
				case *costly:
					t.Run(c.name, func(t *testing.T) { newSite(t, flags).try(t, c) })
				}
			}
			// These share a gitfn, which also shows that refusals leave nothing behind.
			t.Run("cheap", func(t *testing.T) {
				shared := newSite(t, flags)
				for _, c := range cheap {
					t.Log(c.name)
					shared.try(t, c)
				}
			})
		})
	}
}

type site struct {
	*harness.Up
	repo  *gitserver.Repo
	flags []string
	first string
}

func newSite(t *testing.T, flags []string) site {
	repo := gitserver.New(t)
	repo.Write(harness.Handler("binary", "steady", "steady"))
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("steady", "binary", "steady.sh"))
	return site{serve(t, repo, flags...), repo, flags, repo.Git("rev-parse", "HEAD")}
}

func (s site) try(t *testing.T, c commitCase) {
	t.Helper()
	s.repo.Git("reset", "--hard", s.first)
	c.write(s.repo)
	commit := s.repo.Git("rev-parse", "HEAD")
	if commit == s.first {
		commit = s.repo.Commit(c.name)
	}
	s.repo.Push()
	code, texts := 0, []string{}
	if c.refusal != "" {
		code, texts = 1, []string{c.refusal}
	}
	if !c.pushOnly {
		validate(t, s.repo.Work, s.flags...).Want(t, code, texts...)
	}
	const timedOut = 3
	verdict := harness.Result{Code: timedOut}
	for tries := 0; verdict.Code == timedOut && tries < 120; tries++ {
		s.WantBody("/steady", "steady") // This also ends the test if a cap has ended gitfn.
		verdict = s.Run("wait", commit, "--timeout", "5s")
	}
	verdict.Want(t, code, texts...)
	if c.refusal == "" {
		s.WantBody("/tried", "tried")
	}
	if answered := s.WantBody("/steady", "steady").Revision(); (answered == commit) != (c.refusal == "") {
		t.Errorf("%s, which is %s, left %s serving", c.name, commit, answered)
	}
}

func function(path string) string { return harness.Function("tried", "binary", path) }

// spec writes a function, and more in the same file.
func spec(more string) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		r.Write("case/main.sh", script)
		r.Write(specFile, function("main.sh")+more)
	}
}

// specOf makes the file exactly so large, by repeating filler between start and end.
func specOf(size int, start, filler, end string) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		room := size - len(function("main.sh")+start+end)
		spec(start + strings.Repeat(filler, room/len(filler)) + end + strings.Repeat(" ", room%len(filler)))(r)
	}
}

// aliases returns another tool's document, in which each level has the one before ten times.
func aliases(levels int, form string) string {
	lines := []string{"---", "l0: &l0 {}"}
	for i := range levels {
		lines = append(lines, fmt.Sprintf("l%d: &l%[1]d ", i+1)+fmt.Sprintf(form, strings.Repeat(fmt.Sprintf("*l%d, ", i), 10)))
	}
	return strings.Join(lines, "\n")
}

func unknownFields(n int) string {
	var fields strings.Builder
	for i := range n {
		fmt.Fprintf(&fields, "  f%d: 1\n", i)
	}
	return fields.String()
}

func nested(levels int) string {
	return "---\n" + strings.Repeat("[", levels) + "1" + strings.Repeat("]", levels)
}

// manySpecs writes small files, each of which has a ConfigMap of nearly 1 MiB once its aliases are expanded.
func manySpecs(n int) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		data := "a: &a " + strings.Repeat("x", 10_000)
		for i := range 100 {
			data += fmt.Sprintf(", k%d: *a", i)
		}
		for i := range n {
			r.Write(fmt.Sprintf("case/%d.yaml", i), fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata: {%s}\n", i, data))
		}
	}
}

func padded(size int) string { return script + strings.Repeat("#", size-len(script)) }

func literalOf(content string) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		r.Write(specFile, harness.Object("Function", "tried", "package: tried", "route: /tried")+
			harness.Object("Package", "tried", "environment: binary", "deployment: {literal: "+base64.StdEncoding.EncodeToString([]byte(content))+"}"))
	}
}

// codeOf writes a function with so many bytes and files in all.
func codeOf(size int64, files int) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		r.Write(specFile, function("code")+"  entrypoint: main.sh\n")
		r.WriteExecutable("case/code/main.sh", script)
		for i := range files - 1 {
			r.Write(fmt.Sprintf("case/code/%d/%d", i/1000, i), "")
		}
		if err := os.Truncate(filepath.Join(r.Work, "case/code/0/0"), size-int64(len(script))); err != nil {
			panic(err)
		}
	}
}

// linked has one file under many names.
func linked(size int64, names int) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		codeOf(size, 2)(r)
		for i := range 100 {
			r.Symlink(fmt.Sprint("case/code/0/link", i), "0")
		}
		for i := range names / 100 {
			r.Symlink(fmt.Sprint("case/code/link", i), "0")
		}
	}
}

func zipped(content string) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		r.Write("case/code.zip", content)
		r.Write(specFile, function("code.zip"))
	}
}

// functions makes so many in all, with steady.
func functions(n int) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		spec("")(r)
		for first := 2; first < n; first += 1000 {
			var file strings.Builder
			for i := first; i < min(n, first+1000); i++ {
				file.WriteString(harness.Function(fmt.Sprint("f", i), "binary", "main.sh"))
			}
			r.Write(fmt.Sprintf("case/%d.yaml", first), file.String())
		}
	}
}
