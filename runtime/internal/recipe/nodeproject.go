package recipe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/wire"
)

// installScripts are what `npm ci` runs for a project's own packages, in order.
var installScripts = []string{"preinstall", "install", "postinstall", "prepare"}

// nodePackage is a package.json in the source.
type nodePackage struct {
	folder string
	// needs holds its dependencies of all kinds, with their versions or paths.
	needs map[string]string
	// workspaces holds patterns, and bins paths, that count from folder.
	workspaces, bins []string
	name             string
	scripts          map[string]string
	// bare is the manifest without its scripts, which need the source.
	bare []byte
}

func readNodePackage(s *source, folder string) (*nodePackage, error) {
	name := path.Join(folder, "package.json")
	text, err := s.text(name)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
		}
		return nil, wire.Reject("%s is not a JSON object (%v); correct it", name, err)
	}
	p := &nodePackage{folder: folder, needs: map[string]string{}}
	// Several fields have two shapes, and npm is the classify of any other.
	read := func(field string, into any) bool { return json.Unmarshal(fields[field], into) == nil }
	read("name", &p.name)
	read("scripts", &p.scripts)
	for _, field := range []string{"peerDependencies", "devDependencies", "dependencies", "optionalDependencies"} {
		var needs map[string]string
		read(field, &needs)
		maps.Copy(p.needs, needs)
	}
	if nested := new(struct{ Packages []string }); !read("workspaces", &p.workspaces) && read("workspaces", nested) {
		p.workspaces = nested.Packages
	}
	if bin, bins := "", map[string]string{}; read("bin", &bin) {
		p.bins = []string{bin}
	} else if read("bin", &bins) {
		p.bins = slices.Collect(maps.Values(bins))
	}
	delete(fields, "scripts")
	p.bare, err = json.Marshal(fields)
	return p, err
}

// asksForNothing is true of a package.json that only says how to load its files.
func (p *nodePackage) asksForNothing() bool {
	hasScript := func(name string) bool { return p.scripts[name] != "" }
	return len(p.needs) == 0 && len(p.workspaces) == 0 &&
		!hasScript("build") && !slices.ContainsFunc(installScripts, hasScript)
}

func (p *nodePackage) hasWorkspace(folder string) (has bool) {
	if folder == p.folder || !within(p.folder, folder) {
		return false
	}
	for _, pattern := range p.workspaces {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if matchGlob(strings.Split(path.Clean(pattern), "/"), strings.Split(relative(p.folder, folder), "/")) {
			has = !negated
		}
	}
	return has
}

// matchGlob is path.Match by segments, with ** for any number of them.
func matchGlob(pattern, name []string) bool {
	// matched[i] says whether the pattern so far matches the first i segments.
	matched := make([]bool, len(name)+1)
	matched[0] = true
	for _, segment := range pattern {
		next := make([]bool, len(matched))
		for i := range next {
			if segment == "**" {
				next[i] = matched[i] || i > 0 && next[i-1]
			} else if i > 0 && matched[i-1] {
				next[i], _ = path.Match(segment, name[i-1])
			}
		}
		matched = next
	}
	return matched[len(name)]
}

// nodeProject is a function's package.json, with the packages in the source that npm links to it.
type nodeProject struct {
	source *source
	read   map[string]*nodePackage
	// packages holds all that are installed, and roots those in which npm runs.
	packages, roots []*nodePackage
	// used holds the function's package and those that it needs, each after its own needs.
	used  []*nodePackage
	files manifests
	// entangled says that a downloaded package needs one from the source, which it
	// could not find from within a shared layer.
	entangled bool
}

// findNodeProject returns nil if there is nothing for npm to do.
func findNodeProject(s *source) (*nodeProject, error) {
	n := &nodeProject{source: s, read: map[string]*nodePackage{}, files: manifests{}}
	for _, folder := range s.above(s.home, "package.json") {
		own, err := n.at(folder)
		if err != nil {
			return nil, err
		}
		if own.asksForNothing() {
			continue
		}
		if err := n.addRootOf(own); err != nil {
			return nil, err
		}
		n.use(own, map[*nodePackage]bool{})
		return n, n.checkLocks()
	}
	return nil, nil
}

func (n *nodeProject) at(folder string) (p *nodePackage, err error) {
	if p = n.read[folder]; p == nil {
		p, err = readNodePackage(n.source, folder)
		n.read[folder] = p
	}
	return p, err
}

// addRootOf adds the install that p belongs to: that of a package above which has
// it as a workspace, else its own.
func (n *nodeProject) addRootOf(p *nodePackage) error {
	root := p
	for _, folder := range n.source.above(p.folder, "package.json") {
		above, err := n.at(folder)
		if err != nil {
			return err
		}
		if above.hasWorkspace(p.folder) {
			root = above
			break
		}
	}
	if slices.Contains(n.roots, root) {
		return nil
	}
	n.roots = append(n.roots, root)
	for _, name := range []string{"npm-shrinkwrap.json", "package-lock.json", "yarn.lock", ".npmrc"} {
		if file, ok := n.source.byPath[path.Join(root.folder, name)]; ok {
			n.files.add(file)
		}
	}
	for _, file := range n.source.Files {
		folder := path.Dir(file.Path)
		installed := slices.Contains(strings.Split(folder, "/"), "node_modules")
		if path.Base(file.Path) != "package.json" || !root.hasWorkspace(folder) || installed {
			continue
		}
		workspace, err := n.at(folder)
		if err != nil {
			return err
		}
		if err := n.add(workspace, root); err != nil {
			return err
		}
	}
	return n.add(root, root)
}

func (n *nodeProject) add(p, root *nodePackage) error {
	if slices.Contains(n.packages, p) {
		return nil
	}
	manifest := path.Join(p.folder, "package.json")
	n.packages = append(n.packages, p)
	n.files.add(fileWith(manifest, p.bare))
	for _, bin := range p.bins {
		// npm puts a program on the PATH of scripts only if it exists.
		if file, ok := n.source.byPath[path.Join(p.folder, bin)]; ok && p != root {
			n.files.add(file)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.needs)) {
		target, local := localTarget(p, name)
		if !local {
			continue
		}
		if tarball, ok := n.source.byPath[target]; ok {
			n.files.add(tarball)
			continue
		}
		if !n.source.has(path.Join(target, "package.json")) {
			return notIncluded(manifest, target)
		}
		linked, err := n.at(target)
		if err != nil {
			return err
		}
		// npm installs the dependencies of a linked folder only if that is within the project.
		if within(root.folder, target) {
			err = n.add(linked, root)
		} else {
			err = n.addRootOf(linked)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// localTarget returns the path of a dependency such as "file:../lib".
func localTarget(p *nodePackage, name string) (target string, local bool) {
	written, local := strings.CutPrefix(p.needs[name], "file:")
	return resolve(p.folder, written), local || strings.HasPrefix(written, ".") || path.IsAbs(written)
}

func (n *nodeProject) use(p *nodePackage, seen map[*nodePackage]bool) {
	if seen[p] {
		return
	}
	seen[p] = true
	for _, other := range n.packages {
		needed := p.hasWorkspace(other.folder)
		for name := range p.needs {
			target, local := localTarget(p, name)
			needed = needed || local && target == other.folder || !local && name == other.name
		}
		if needed {
			n.use(other, seen)
		}
	}
	n.used = append(n.used, p)
}

// lockFile returns the path of a root's lock file, or "".
func (n *nodeProject) lockFile(root *nodePackage) string {
	for _, name := range []string{"npm-shrinkwrap.json", "package-lock.json"} {
		if name = path.Join(root.folder, name); n.source.has(name) {
			return name
		}
	}
	return ""
}

// checkLocks looks at what the lock files say about packages in the source.
func (n *nodeProject) checkLocks() error {
	for _, root := range n.roots {
		name := n.lockFile(root)
		if name == "" || len(n.packages) == 1 && len(root.workspaces) == 0 {
			continue
		}
		text, err := n.source.text(name)
		if err != nil {
			return err
		}
		var lock struct {
			Packages map[string]struct {
				Link                           bool
				Resolved                       string
				Dependencies, PeerDependencies map[string]string
			}
		}
		if err := json.Unmarshal(text, &lock); err != nil {
			return wire.Reject("%s cannot be read (%v); make it again with `npm install`", name, err)
		}
		for at, locked := range lock.Packages {
			for _, needs := range []map[string]string{locked.Dependencies, locked.PeerDependencies} {
				for need := range needs {
					link := lock.Packages["node_modules/"+need]
					if _, own := lock.Packages[path.Join(at, "node_modules", need)]; !link.Link || own && at != "" {
						continue
					}
					n.entangled = n.entangled || strings.Contains(at, "node_modules/")
					// npm would look for a missing workspace in the registry, where a stranger may have its name.
					from, target := path.Join(root.folder, at, "package.json"), path.Join(root.folder, link.Resolved)
					if n.source.has(from) && !n.source.has(path.Join(target, "package.json")) {
						return notIncluded(from, target)
					}
				}
			}
		}
	}
	return nil
}
