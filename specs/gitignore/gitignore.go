// Package gitignore matches paths as git's ignore rules do.
//
// go-git's matcher will not do: it lets "!folder/" bring back every ignored file
// below that folder.
package gitignore

import (
	"regexp"
	"slices"
	"strings"
)

// rule is one line of a .gitignore file.
type rule struct {
	// base is the folder, as a prefix of paths: "" or "a/b/".
	base       string
	pattern    *regexp.Regexp
	anchored   bool
	negated    bool
	folderOnly bool
}

// Rules is in rising order of precedence.
type Rules []rule

// Ignores says whether the rules exclude the path itself. The caller must check the
// folders above it.
func (rules Rules) Ignores(path string, folder bool) bool {
	for _, rule := range slices.Backward(rules) {
		subject, below := strings.CutPrefix(path, rule.base)
		if !rule.anchored {
			subject = path[strings.LastIndexByte(path, '/')+1:]
		}
		if below && (folder || !rule.folderOnly) && rule.pattern.MatchString(subject) {
			return !rule.negated
		}
	}
	return false
}

// Lines returns the lines of a file that hold a rule.
func Lines(content []byte) []string {
	lines := []string{}
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

// With returns rules followed by those of lines, for a folder. The root is ".".
func (rules Rules) With(folder string, lines ...string) Rules {
	rules, base := slices.Clip(rules), strings.TrimPrefix(folder+"/", "./")
	for _, line := range lines {
		rule := rule{base: base}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.folderOnly = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		// As in git, a malformed pattern matches nothing.
		if rule.pattern, _ = regexp.Compile(globToRegexp(strings.TrimPrefix(line, "/"))); rule.pattern != nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

var globToken = regexp.MustCompile(`(?s)\\.|\*+/?|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]])*\]|.`)

func globToRegexp(glob string) string {
	var b strings.Builder
	b.WriteString("(?s)^")
	tokens := globToken.FindAllString(glob, -1)
	for i, token := range tokens {
		anyDepth := strings.HasPrefix(token, "**") && (i == 0 || strings.HasSuffix(tokens[i-1], "/"))
		switch {
		case anyDepth && strings.HasSuffix(token, "/"):
			b.WriteString("(?:.*/)?")
		case anyDepth && i == len(tokens)-1:
			b.WriteString(".*")
		case token[0] == '*':
			b.WriteString("[^/]*" + strings.TrimLeft(token, "*"))
		case token == "?":
			b.WriteString("[^/]")
		case strings.HasPrefix(token, "[!"), strings.HasPrefix(token, "[^"):
			b.WriteString("[^" + token[2:len(token)-1] + "/]")
		case token[0] == '[':
			b.WriteString(token)
		default:
			b.WriteString(regexp.QuoteMeta(strings.TrimPrefix(token, `\`)))
		}
	}
	return b.String() + "$"
}
