// Package excerpt cuts the lines that a problem is about out of a commit's files.
//
// It shows only specs and code, and nothing that may be a Secret's plain text.
package excerpt

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// around is how many lines come before and after the offending one.
	around       = 4
	maxLineRunes = 240
	maxFileBytes = 4 << 20
	// maxMentions bounds the places taken from one tool's output.
	maxMentions = 2
	// maxSearched bounds the search for a file that a tool names by a part of its path.
	maxSearched = 20000
)

// Excerpt is a line of a file, with those around it.
type Excerpt struct {
	File string `json:"file"`
	Line int    `json:"line"`
	// First is the number of Lines[0].
	First int      `json:"first,omitempty"`
	Lines []string `json:"lines,omitempty"`
	// Withheld says that there are no Lines because they may hold a secret.
	Withheld bool `json:"withheld,omitempty"`
}

var (
	// mention matches the places in the output of Node, Python, Go and shells.
	mention = regexp.MustCompile(`([\w@+./-]+\.(?:[cm]?[jt]s|py|go|sh))(?::|", line |: line )(\d+)`)

	// A problem's file may not parse, and may have a mistyped kind, so these read text.
	separator = regexp.MustCompile(`^---(\s|$)`)
	secret    = regexp.MustCompile(`(?i)kind\W*secret\b|string_?data`)
	data      = regexp.MustCompile(`(?i)\bdata["']?\s*:`)
	configMap = regexp.MustCompile(`kind\W*ConfigMap\b`)
	ownKind   = regexp.MustCompile(`(?m)^apiVersion\W*(gitfn\.dev|fission\.io)/`)
)

// Reader reads one commit's files.
type Reader struct {
	tree fs.FS
	// paths lists the files, when first needed.
	paths func() []string
}

// NewReader returns a Reader of a tree.
func NewReader(tree fs.FS) *Reader {
	return &Reader{tree, sync.OnceValue(func() (paths []string) {
		_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error { // What was found so far will do.
			switch {
			case err != nil || len(paths) == maxSearched:
				return fs.SkipAll
			case entry.Name() == "node_modules":
				return fs.SkipDir
			case entry.Type().IsRegular():
				paths = append(paths, name)
			}
			return nil
		})
		return paths
	})}
}

// For returns the places in code that a problem's message names, then its own place in the
// specs, and then the one that it clashes with.
func (r *Reader) For(problem v1.Problem) (excerpts []Excerpt) {
	for _, found := range mention.FindAllStringSubmatch(problem.Message, 20) {
		file := r.find(found[1], problem.Message)
		line, _ := strconv.Atoi(found[2]) // No file has a line that is out of range.
		shown := slices.ContainsFunc(excerpts, func(e Excerpt) bool {
			return e.File == file && max(e.Line-line, line-e.Line) <= around
		})
		if lines := r.read(file); !shown && len(excerpts) < maxMentions && line > 0 && line <= len(lines) {
			excerpts = append(excerpts, cut(file, lines, line, 0, len(lines)))
		}
	}
	excerpts = append(excerpts, r.spec(problem.File, problem.Line)...)
	return append(excerpts, r.spec(problem.ClashesWith.File, problem.ClashesWith.Line)...)
}

// spec returns the excerpt of a place in a YAML file, if there is one.
func (r *Reader) spec(file string, line int) []Excerpt {
	if extension := path.Ext(file); line > 0 && (extension == ".yaml" || extension == ".yml") {
		if lines := r.read(file); len(lines) > 0 {
			// A parser can blame the line after the last.
			return []Excerpt{cutSpec(file, lines, min(line, len(lines)))}
		}
	}
	return nil
}

// find returns the file that a tool means by a name, which can count from the
// function's own folder. It returns "" rather than guess.
func (r *Reader) find(name, message string) string {
	name = path.Clean(name)
	matches := slices.DeleteFunc(slices.Clone(r.paths()), func(file string) bool {
		return file != name && !strings.HasSuffix(file, "/"+name)
	})
	if strings.Contains(name, "/") && slices.Contains(matches, name) {
		return name
	}
	if len(matches) > 1 {
		matches = slices.DeleteFunc(matches, func(file string) bool {
			return !strings.HasPrefix(message, "function "+path.Base(path.Dir(file))+" ")
		})
	}
	if len(matches) != 1 {
		return ""
	}
	return matches[0]
}

// read returns nil for a file that cannot be shown.
func (r *Reader) read(file string) []string {
	if info, err := fs.Lstat(r.tree, file); err != nil || !info.Mode().IsRegular() ||
		info.Size() > maxFileBytes {
		return nil
	}
	content, err := fs.ReadFile(r.tree, file)
	// Text in UTF-16 would slip past the search for a Secret.
	if err != nil || slices.Contains(content, 0) {
		return nil
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(content), "\ufeff"), "\r\n", "\n")
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// cutSpec keeps to the YAML document that has the line.
func cutSpec(file string, lines []string, line int) Excerpt {
	from, to := line-1, line
	for from > 0 && !separator.MatchString(lines[from]) {
		from--
	}
	for to < len(lines) && !separator.MatchString(lines[to]) {
		to++
	}
	mayBeSecret := func(text string) bool {
		return secret.MatchString(text) ||
			len(data.FindAllString(text, -1)) > len(configMap.FindAllString(text, -1))
	}
	// A stray separator can cut a Secret in two, and nothing marks the second half.
	document := strings.Join(lines[from:to], "\n")
	if mayBeSecret(document) || !ownKind.MatchString(document) && mayBeSecret(strings.Join(lines, "\n")) {
		return Excerpt{File: file, Line: line, Withheld: true}
	}
	return cut(file, lines, line, from, to)
}

// cut takes a line's surroundings from lines[from:to].
func cut(file string, lines []string, line, from, to int) Excerpt {
	from, to = max(from, line-1-around), min(to, line+around)
	excerpt := Excerpt{File: file, Line: line, First: from + 1}
	for _, text := range lines[from:to] {
		short := fmt.Sprintf("%.*s", maxLineRunes, text)
		if len(short) < len(text) {
			short += "…"
		}
		excerpt.Lines = append(excerpt.Lines, short)
	}
	return excerpt
}
