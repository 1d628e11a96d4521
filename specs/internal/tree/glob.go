package tree

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// Item is a file or a folder under the name by which it was reached.
type Item struct {
	Name string
	Node *Node
}

type globKey struct {
	pattern string
	deep    bool
}

// Glob returns what a clean path or pattern matches, which is never nothing.
// If deep is set, ** stands for any number of folders; otherwise it is like *.
// The caller must not change the result.
func (t *Tree) Glob(pattern string, deep bool) ([]Item, error) {
	key := globKey{pattern, deep}
	if items, ok := t.globs[key]; ok {
		return items, nil
	}
	if path.IsAbs(pattern) {
		return nil, absoluteError(pattern)
	}
	if _, err := path.Match(pattern, ""); err != nil && !t.exists(pattern) {
		return nil, fmt.Errorf(
			"the pattern %s is malformed; close each [ with ], and separate folders with /", pattern)
	}
	g := globber{Tree: t, globKey: key}
	items, err := g.match(".", segments(pattern))
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return nil, &NoMatchError{pattern}
	}
	t.globs[key] = items
	return items, nil
}

// NoMatchError says that a pattern matches nothing.
type NoMatchError struct{ Pattern string }

func (e *NoMatchError) Error() string {
	return "the pattern " + e.Pattern + " matches no file that git keeps; correct it, or remove it"
}

func (t *Tree) exists(name string) bool {
	_, err := t.Resolve(name)
	return err == nil
}

func isPattern(segment string) bool { return strings.ContainsAny(segment, "*?[") }

// maxGlobSteps bounds the paths that one pattern visits, which links and ** can multiply.
const maxGlobSteps = 500_000

type globber struct {
	*Tree
	globKey
	steps int
}

// match matches the rest of the segments below the path reached so far.
func (g *globber) match(reached string, rest []string) ([]Item, error) {
	if g.steps++; g.steps > maxGlobSteps {
		return nil, fmt.Errorf(
			"the pattern %s visits more than the limit of %d paths; make it narrower", g.pattern,
			maxGlobSteps)
	}
	// A name such as [id].js means itself, if it exists.
	for len(rest) > 0 && (!isPattern(rest[0]) || g.exists(path.Join(reached, rest[0]))) {
		reached, rest = path.Join(reached, rest[0]), rest[1:]
	}
	node, err := g.Resolve(reached)
	if missing, ok := errors.AsType[*MissingError](err); ok && !missing.Ignored && len(rest) > 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	anyDepth := g.deep && len(rest) > 0 && rest[0] == "**"
	if len(rest) == 0 || anyDepth && len(rest) == 1 {
		return []Item{{reached, node}}, nil
	}
	var items []Item
	descend := func(name string, rest []string) {
		if err != nil {
			return
		}
		found, failure := g.match(name, rest)
		if _, missing := errors.AsType[*MissingError](failure); !missing {
			items, err = append(items, found...), failure
		}
	}
	if anyDepth {
		descend(reached, rest[1:])
	}
	for _, child := range g.list(node) {
		switch matched, _ := path.Match(rest[0], child.name); {
		case !matched || child.ignore.ignored:
		case !anyDepth:
			descend(path.Join(reached, child.name), rest[1:])
		case child.IsDir() || child.isSubmodule():
			descend(path.Join(reached, child.name), rest)
		}
	}
	return items, err
}
