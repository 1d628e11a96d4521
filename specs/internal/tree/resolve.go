package tree

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"gitfn.dev/gitfn/specs/internal/suggest"
)

// maxLinks is how many links one path may pass through, as on Linux.
const maxLinks = 40

// MissingError says that no commit would hold a path.
type MissingError struct {
	Path string
	// Ignored says that the path exists in a plain folder, where git ignores it.
	Ignored bool

	siblings []*Node
}

func (e *MissingError) Error() string {
	if e.Ignored {
		return e.Path + " exists, but git ignores it, so no commit holds it; take it out of .gitignore, or add it with git add --force"
	}
	names := make([]string, len(e.siblings))
	for i, sibling := range e.siblings {
		names[i] = sibling.name
	}
	return e.Path + " does not exist; " + suggest.Fix(path.Base(e.Path), names, "add it, or correct the path")
}

// Resolve returns the file or folder at a path from the root, following links.
func (t *Tree) Resolve(name string) (*Node, error) {
	if path.IsAbs(name) {
		return nil, absoluteError(name)
	}
	stack := append(make([]*Node, 0, 16), t.root)
	var link *Node // The last one that was followed.
	afterLink := 0 // How much of rest comes after that link's target.
	for rest, links := name, 0; rest != ""; {
		inLink := link != nil && len(rest) > afterLink
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		dir := stack[len(stack)-1]
		switch {
		case part == "" || part == ".":
			continue
		case part == ".." && len(stack) > 1:
			stack = stack[:len(stack)-1]
			continue
		case part == ".." && inLink:
			return nil, leavesError(link)
		case part == "..":
			return nil, fmt.Errorf("%s is outside the repository; move it inside", name)
		}
		child := find(t.list(dir), part)
		switch {
		case child == nil || child.ignore.ignored:
			missing := &MissingError{Path: path.Join(dir.Path, part), Ignored: child != nil, siblings: dir.children}
			if inLink {
				return nil, fmt.Errorf("the link %s is broken: %s", link.Path, missing.Error())
			}
			return nil, missing
		case child.isSubmodule():
			return nil, fmt.Errorf(
				"%s is a submodule, and gitfn does not fetch submodules; commit its files, such as with git subtree",
				child.Path)
		case !child.isLink():
			stack = append(stack, child)
			continue
		}
		if links++; links > maxLinks {
			return nil, loopError(child)
		}
		if err := t.readLink(child); err != nil {
			return nil, err
		}
		if !inLink {
			afterLink = len(rest)
		}
		link, rest = child, child.target+"/"+rest
	}
	return stack[len(stack)-1], nil
}

func (t *Tree) readLink(link *Node) error {
	if link.target == "" {
		target, err := fs.ReadLink(t.fsys, link.Path)
		if err != nil {
			return t.fail(link.Path, err)
		}
		link.target = target
	}
	if path.IsAbs(link.target) {
		return leavesError(link)
	}
	return nil
}

func absoluteError(name string) error {
	return fmt.Errorf("%s is an absolute path; write a relative one, inside the repository", name)
}

func leavesError(link *Node) error {
	return fmt.Errorf(
		"the link %s leads out of the repository, to %s; point it at a relative path inside, or commit the file itself",
		link.Path, link.target)
}

func loopError(link *Node) error {
	return fmt.Errorf("the link %s forms a loop; remove it, or point it elsewhere", link.Path)
}

// follow returns what a folder's child stands for.
func (t *Tree) follow(n *Node) (*Node, error) {
	if n.isLink() || n.isSubmodule() {
		return t.Resolve(n.Path)
	}
	return n, nil
}
