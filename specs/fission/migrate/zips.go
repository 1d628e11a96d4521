package migrate

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/fission"
)

// zipOf returns the zip that is all of an upload, or "".
func zipOf(upload *fission.Upload) string {
	if upload != nil && len(upload.Include) == 1 && fission.IsZip(upload.Include[0]) {
		return upload.Include[0]
	}
	return ""
}

// sourcesOf returns the patterns that would upload what a zip holds. The error
// says why they are not known.
func (m *migration) sourcesOf(upload *fission.Upload) ([]string, error) {
	own, err := m.guessSources(upload)
	for _, it := range m.items {
		name := zipOf(it.result.Upload)
		if err == nil && it.Kind == "ArchiveUploadSpec" && name != "" && name != zipOf(upload) {
			if other, _ := m.guessSources(it.result.Upload); slices.Equal(own, other) {
				return nil, fmt.Errorf("both it and %s seem to be made of %s", name, strings.Join(own, ", "))
			}
		}
	}
	return own, err
}

type guess struct {
	patterns []string
	err      error
}

// guessSources looks for a script nearby that makes the zip, or else for a folder
// that is named like it.
func (m *migration) guessSources(upload *fission.Upload) ([]string, error) {
	g, ok := m.guesses[upload]
	if !ok {
		if g.patterns, g.err = m.scriptedSources(upload); g.patterns == nil && g.err == nil {
			g.patterns, g.err = m.namedSources(upload)
		}
		m.guesses[upload] = g
	}
	return g.patterns, g.err
}

func (m *migration) scriptedSources(upload *fission.Upload) ([]string, error) {
	name := zipOf(upload)
	for _, dir := range []string{path.Dir(name), upload.Root, path.Join(upload.Root, "scripts")} {
		for _, pattern := range []string{"*.sh", "Makefile", "README*"} {
			scripts, _ := m.tree.Glob(path.Join(dir, pattern), false)
			for _, script := range scripts {
				// An unreadable script is passed over.
				text, _ := m.tree.ReadAll(script.Node, specs.DefaultLimits().SpecBytes)
				for _, start := range []string{dir, upload.Root} {
					patterns, err := m.patternsOf(zipCommands(string(text), start, name))
					if patterns != nil || err != nil {
						return patterns, err
					}
				}
			}
		}
	}
	return nil, nil
}

// patternsOf returns nil if the commands name nothing that exists.
func (m *migration) patternsOf(commands []zipCommand) (patterns []string, err error) {
	var lost []string
	for _, command := range commands {
		for _, source := range command.sources {
			pattern := path.Join(command.dir, source)
			items, _ := m.tree.Glob(pattern, false)
			switch {
			case path.Base(source) == "node_modules":
			case items == nil:
				lost = append(lost, pattern)
			case pattern == command.dir || command.flat && m.isFolder(pattern):
				patterns = append(patterns, path.Join(pattern, "*"))
			case command.flat || path.Dir(pattern) == command.dir:
				patterns = append(patterns, pattern)
			case path.Base(pattern) == "*" && path.Dir(path.Dir(pattern)) == command.dir:
				patterns = append(patterns, path.Dir(pattern))
			default:
				return nil, fmt.Errorf("it holds %s under that whole path", source)
			}
		}
		if command.flat && slices.ContainsFunc(m.tree.Files(m.match(patterns).Items), isNested) {
			return nil, fmt.Errorf("zip -j drops the folders within %s", strings.Join(patterns, ", "))
		}
	}
	if lost != nil && (patterns != nil || len(lost) > 1) {
		return nil, fmt.Errorf("it is made of several sources, and git does not hold %s", lost[0])
	}
	return slices.Compact(patterns), nil
}

var zipSuffix = regexp.MustCompile(`(?i)([-_.](src|source|pkg|package|deploy|archive))*\.zip$`)

func (m *migration) namedSources(upload *fission.Upload) ([]string, error) {
	name := zipOf(upload)
	for _, stem := range []string{strings.TrimSuffix(name, path.Ext(name)), zipSuffix.ReplaceAllString(name, "")} {
		found := slices.DeleteFunc(m.tree.FoldersNamed(path.Base(stem)), func(folder string) bool {
			return !within(folder, upload.Root)
		})
		switch {
		case m.isFolder(stem):
			return []string{path.Join(stem, "*")}, nil
		case len(found) == 1:
			return []string{path.Join(found[0], "*")}, nil
		case len(found) > 1:
			return nil, fmt.Errorf("it could be made of any of %s", strings.Join(found, ", "))
		}
	}
	// With other archives about, src may as well be theirs.
	if src := path.Join(upload.Root, "src"); m.isFolder(src) && !slices.ContainsFunc(m.items, func(it *item) bool {
		return it.result.Upload != nil && it.result.Upload.Root == upload.Root && zipOf(it.result.Upload) != name
	}) {
		return []string{path.Join(src, "*")}, nil
	}
	return nil, errors.New("no folder was found that it is made of")
}

// zipCommand is one use of zip in a script.
type zipCommand struct {
	dir     string // Where it runs, from the root.
	sources []string
	flat    bool // It has -j.
}

var (
	makeVariable = regexp.MustCompile(`\$[({](\w+)[)}]`)
	variable     = regexp.MustCompile(`\$\{?(\w+)\}?`)
	afterSources = regexp.MustCompile(`\s(-x|--exclude|\d?>|\||#).*`)
	flatOption   = regexp.MustCompile(`^(-\w*j|--junk-paths)`)
)

// zipCommands returns the commands that make a zip, in a shell script that
// starts in a folder. It understands cd, pushd, popd, subshells, and a variable
// in the zip's name.
func zipCommands(script, start, name string) []zipCommand {
	spaced := strings.NewReplacer("\\\n", " ", "$$", "$", "(", "\npushd .\n", ")", "\npopd\n", "&&",
		"\n", "||", "\n", ";", "\n", `"`, "", "'", "", "`", "", "\n\t", "\nrecipe\n")
	dirs := []string{start}
	var exact, alike []zipCommand
	for line := range strings.Lines(spaced.Replace(makeVariable.ReplaceAllString(script, "$${$1}"))) {
		words := strings.Fields(strings.TrimLeft(afterSources.ReplaceAllString(line, ""), " \t@$"))
		flat := slices.ContainsFunc(words, flatOption.MatchString)
		words = slices.DeleteFunc(words, func(word string) bool {
			return word[0] == '-' || word == "do" || word == "then"
		})
		switch here := dirs[len(dirs)-1]; {
		case len(words) == 0:
		case words[0] == "recipe" && !strings.HasPrefix(script, "#!"):
			// Each line of a Makefile has a shell of its own.
			dirs = []string{start}
		case words[0] == "popd" && len(dirs) > 1:
			dirs = dirs[:len(dirs)-1]
		case len(words) == 1:
		case words[0] == "pushd":
			dirs = append(dirs, path.Join(here, words[1]))
		case words[0] == "cd" && words[1] != "$":
			dirs[len(dirs)-1] = path.Join(here, words[1])
		case words[0] == "zip" && len(words) > 2:
			expand := bind(path.Base(words[1]), path.Base(name))
			sources := strings.Join(words[2:], " ")
			if expand(words[1]) != words[1] && expand(here+sources) == here+sources {
				continue // Any zip could be meant, and nothing ties the sources to this one.
			}
			command := zipCommand{expand(here), strings.Fields(expand(sources)), flat}
			if target := path.Join(command.dir, expand(words[1])); target == name {
				exact = append(exact, command)
			} else if path.Base(target) == path.Base(name) {
				alike = append(alike, command) // The script may move it.
			}
		}
	}
	if exact != nil {
		return exact
	}
	return alike
}

// bind returns a function that gives the variable in a word the value with which the word is name.
func bind(word, name string) func(string) string {
	at := variable.FindStringSubmatchIndex(word)
	return func(text string) string {
		if at == nil {
			return text
		}
		value, starts := strings.CutPrefix(name, word[:at[0]])
		value, ends := strings.CutSuffix(value, word[at[1]:])
		return variable.ReplaceAllStringFunc(text, func(use string) string {
			if starts && ends && strings.Trim(use, "${}") == word[at[2]:at[3]] {
				return value
			}
			return use
		})
	}
}
