package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// anySegment is the expression of a parameter that has none of its own.
const anySegment = `[^/]+`

var paramName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// rank is the type of a segment. The most specific comes first.
type rank uint8

const (
	literal   rank = iota // a
	pattern               // {id:[0-9]+} or {name}.json
	parameter             // {id}
	tail                  // {rest:.*}, which can span slashes, with all that follows it
)

// segment is one step of a route.
type segment struct {
	// text is a literal's decoded text. Otherwise it is the template without its
	// parameters' names, so that equal texts match alike.
	text string
	rank rank
	// expression is nil for a literal and for a plain parameter.
	expression *expression
}

type expression struct {
	*regexp.Regexp
	// groups holds the index of each parameter's submatch.
	groups []int
	// fixed counts the bytes of literal text.
	fixed int
}

func (s segment) claim() string {
	if s.rank == literal {
		return url.PathEscape(s.text)
	}
	return s.text
}

// compare orders the segments that are not literal by precedence. Nothing says
// which of two expressions is narrower, so their text decides, and never the
// order in which they were added.
func (s segment) compare(other segment) int {
	if s.rank != other.rank || s.rank == parameter {
		return cmp.Compare(s.rank, other.rank)
	}
	return cmp.Or(cmp.Compare(other.expression.fixed, s.expression.fixed), cmp.Compare(s.text, other.text))
}

// piece is literal text, a slash, or a parameter.
type piece struct {
	// text is decoded text, or a parameter's expression.
	text   string
	param  bool
	spans  bool
	groups int
}

var slash = piece{text: "/"}

// parseTemplate fills in the segments and parameters. Its errors continue a
// sentence that starts with the template.
func (r *Route) parseTemplate(template string) error {
	if template[0] != '/' {
		return errors.New(`does not start with "/"; add one`)
	}
	if r.kind == prefix && strings.HasSuffix(template, "/") {
		r.kind, template = below, template[:len(template)-1]
	}
	pieces, err := r.split(template)
	if err != nil {
		return err
	}
	for len(pieces) > 0 {
		pieces = pieces[1:]
		end := slices.Index(pieces, slash)
		if end < 0 || slices.ContainsFunc(pieces[:end], func(p piece) bool { return p.spans }) {
			end = len(pieces)
		}
		s, err := join(pieces[:end])
		if err != nil {
			return err
		}
		if s.rank == tail && r.kind != exact {
			return errors.New("has a parameter that can span slashes; use path instead of prefix")
		}
		r.segments, pieces = append(r.segments, s), pieces[end:]
	}
	return nil
}

func (r *Route) split(template string) (pieces []piece, err error) {
	for template != "" {
		p, end := slash, 1
		switch template[0] {
		case '/':
		case '{':
			if end = closingBrace(template) + 1; end == 0 {
				return nil, errors.New(`has a "{" that is not closed; write a parameter like {id}`)
			}
			p, err = r.parseParam(template[1 : end-1])
		default:
			if end = strings.IndexAny(template, "/{"); end < 0 {
				end = len(template)
			}
			p, err = parseText(template[:end])
		}
		if err != nil {
			return nil, err
		}
		pieces, template = append(pieces, p), template[end:]
	}
	return pieces, nil
}

// closingBrace allows for braces within an expression, as in {year:[0-9]{4}}.
func closingBrace(template string) int {
	for i, depth := 0, 0; i < len(template); i++ {
		switch template[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

func parseText(text string) (piece, error) {
	if _, err := url.PathUnescape(text); err != nil {
		return piece{}, errors.New(`has a "%" that starts no escape; write %25`)
	}
	switch {
	case strings.ContainsAny(text, "?#"):
		return piece{}, errors.New("has a query or a fragment; leave it out, as a route matches any query")
	case strings.Contains(text, "}"):
		return piece{}, errors.New(`has a "}" that closes nothing; write a parameter like {id}`)
	case strings.Contains(text, "*"):
		return piece{}, errors.New(
			`has a "*"; use a prefix such as "/docs" (in a Function's route, "/docs/*"), or %2A for a plain star`)
	case strings.ContainsFunc(text, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) }):
		return piece{}, errors.New("has a space or a control character; remove it, or escape it like %20")
	}
	return piece{text: decode(text)}, nil
}

func (r *Route) parseParam(text string) (piece, error) {
	name, source, hasSource := strings.Cut(text, ":")
	name = strings.TrimSpace(name)
	if strings.HasSuffix(name, "...") {
		return piece{}, fmt.Errorf("has the wildcard {%s}; use a prefix, or {%s:.*}", name,
			strings.TrimRight(name, "."))
	}
	if !paramName.MatchString(name) {
		return piece{}, fmt.Errorf(`has a parameter named %q; use letters, digits, "_", "-" and "."`, name)
	}
	// A parameter is passed as a header, and some runtimes ignore case and treat _ as
	// - in a header's name.
	fold := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }
	if slices.ContainsFunc(r.params, func(other string) bool { return fold(other) == fold(name) }) {
		return piece{}, fmt.Errorf("has the parameter %q twice; rename one", name)
	}
	r.params = append(r.params, name)
	if !hasSource {
		return piece{text: anySegment, param: true}, nil
	}
	if source == "" {
		return piece{}, fmt.Errorf("has an empty expression; write {%s}", name)
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err == nil {
		// An open \Q is valid alone, but would swallow what follows it.
		_, err = syntax.Parse("("+source+")", syntax.Perl)
	}
	if err != nil {
		return piece{}, fmt.Errorf("has a bad expression for %q (%w); use RE2 syntax", name, err)
	}
	return piece{text: source, param: true, spans: canMatchSlash(parsed), groups: parsed.MaxCap()}, nil
}

func canMatchSlash(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '/')
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= '/' && '/' <= bounds[1] {
				return true
			}
		}
	}
	return slices.ContainsFunc(re.Sub, canMatchSlash)
}

// join makes one segment of pieces.
func join(pieces []piece) (segment, error) {
	switch {
	case len(pieces) == 0:
		return segment{}, nil
	case len(pieces) == 1 && !pieces[0].param:
		return segment{text: pieces[0].text}, nil
	case len(pieces) == 1 && pieces[0].text == anySegment:
		return segment{text: "{}", rank: parameter}, nil
	}
	s := segment{rank: pattern, expression: &expression{}}
	var source strings.Builder
	group := 1
	for _, p := range pieces {
		if !p.param {
			source.WriteString(regexp.QuoteMeta(p.text))
			if p == slash {
				s.text += "/"
			} else {
				s.text += url.PathEscape(p.text)
			}
			s.expression.fixed += len(p.text)
			continue
		}
		source.WriteString("(" + p.text + ")")
		if p.text == anySegment {
			s.text += "{}"
		} else {
			s.text += "{:" + p.text + "}"
		}
		s.expression.groups = append(s.expression.groups, group)
		group += 1 + p.groups
		if p.spans {
			s.rank = tail
		}
	}
	var err error
	if s.expression.Regexp, err = regexp.Compile("^" + source.String() + "$"); err != nil {
		return segment{}, fmt.Errorf("does not make an expression (%w); simplify it", err)
	}
	return s, nil
}

// decode undoes percent escapes, but for a slash, which would split a segment,
// and control characters, which could not travel in a header.
func decode(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	decoded := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		if path[i] != '%' || i+2 >= len(path) {
			decoded = append(decoded, path[i])
			continue
		}
		switch c, err := strconv.ParseUint(path[i+1:i+3], 16, 8); {
		case err != nil:
			decoded = append(decoded, '%')
			continue
		case c == '/' || c < ' ' || c == 0x7f:
			decoded = append(decoded, strings.ToUpper(path[i:i+3])...)
		default:
			decoded = append(decoded, byte(c))
		}
		i += 2
	}
	return string(decoded)
}
