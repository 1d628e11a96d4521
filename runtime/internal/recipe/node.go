package recipe

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// buildNode makes a layer of the project's node_modules folders. Its links to
// packages in the source stay links, so they find the code of each version.
func (j *job) buildNode(ctx context.Context) (artifact v1.Artifact, err error) {
	project, err := findNodeProject(j.source)
	if project == nil || err != nil {
		return j.unbuilt(nil), err
	}
	base := project.files.base()
	var modules []string
	for _, p := range project.packages {
		modules = append(modules, path.Join(relative(base, p.folder), "node_modules"))
	}
	slices.Sort(modules)

	layer, err := j.installNode(ctx, project, modules)
	if err != nil {
		return artifact, err
	}
	scripts := project.scripts(j.installOnly)
	committed := func(folder string) bool { return layer != nil && j.source.hasFolder(path.Join(base, folder)) }
	if len(scripts) == 0 && !project.entangled && !slices.ContainsFunc(modules, committed) {
		return j.unbuilt(layer), nil
	}

	err = j.inWorkspace(ctx, j.source.Zip, j.Output, func(ctx context.Context, w *workspace) error {
		runScripts := func() error {
			for _, script := range scripts {
				if err := w.npm(ctx, script.folder, "run", script.name); err != nil {
					return err
				}
			}
			return nil
		}
		var err error
		switch {
		case layer == nil:
			err = runScripts()
		case project.entangled:
			if err = w.moveIn(ctx, *layer, modules); err == nil {
				err = runScripts()
			}
		default:
			artifact.Dependencies, err = w.withLayer(ctx, *layer, modules, runScripts)
		}
		if err == nil {
			artifact.Code, err = w.storeTree(ctx)
		}
		return err
	})
	return artifact, err
}

// installNode returns nil if the project has no dependencies.
func (j *job) installNode(ctx context.Context, project *nodeProject, modules []string) (*v1.Layer, error) {
	base, commands := project.files.base(), map[string]string{}
	for _, root := range project.roots {
		if len(root.needs) == 0 && len(root.workspaces) == 0 {
			continue
		}
		commands[relative(base, root.folder)] = "ci"
		if project.lockFile(root) == "" {
			commands[relative(base, root.folder)] = "install"
		}
	}
	if len(commands) == 0 {
		return nil, nil
	}
	folders := slices.Sorted(maps.Keys(commands))
	sum, err := j.install(ctx, project.files, folders, func(ctx context.Context, w *workspace) (v1.Checksum, error) {
		for _, folder := range folders {
			if err := w.npm(ctx, folder, commands[folder]); err != nil {
				return v1.Checksum{}, err
			}
		}
		if err := w.dropCaches(w.tree, modules); err != nil {
			return v1.Checksum{}, err
		}
		return w.storeFolder(ctx, w.tree, modules, nil)
	})
	return &v1.Layer{Checksum: sum, Path: base}, err
}

type npmScript struct{ folder, name string }

// scripts returns what is to run on the source once the dependencies are installed.
func (n *nodeProject) scripts(installOnly bool) (scripts []npmScript) {
	add := func(p *nodePackage, names ...string) {
		for _, name := range names {
			if p.scripts[name] != "" {
				scripts = append(scripts, npmScript{p.folder, name})
			}
		}
	}
	for _, root := range n.roots {
		if !slices.Contains(n.used, root) {
			add(root, installScripts...)
		}
	}
	for _, p := range n.used {
		add(p, installScripts...)
		if !installOnly {
			add(p, "build")
		}
	}
	return scripts
}

func (w *workspace) npm(ctx context.Context, folder string, args ...string) error {
	npm, err := exec.LookPath(filepath.Join(filepath.Dir(w.tool.Path), "npm"))
	if err != nil {
		if npm, err = exec.LookPath("npm"); err != nil {
			return wire.Reject("the function has a package.json to install or build, and npm is not on the PATH; " +
				"install it where `gitfn up` runs, or in the runtime's image")
		}
	}
	s := step{title: "npm " + strings.Join(args, " "), folder: folder, args: append([]string{npm}, args...)}
	switch {
	case args[0] != "run":
		// A copy of a local package would be of its manifest alone.
		s.args = append(s.args, "--install-links=false")
	case slices.Contains(installScripts, args[1]):
		// Without this, `npm run install` runs preinstall and postinstall once more.
		s.args = append(s.args, "--ignore-scripts")
	}
	return w.run(ctx, s)
}

// dropCaches removes what npm and build tools keep in node_modules for their own use.
func (w *workspace) dropCaches(root string, modules []string) (err error) {
	for _, folder := range modules {
		if err := w.checkInside(filepath.Join(root, folder)); err != nil {
			return err
		}
		for _, name := range []string{".package-lock.json", ".cache", ".tmp", ".vite", ".vite-temp"} {
			err = errors.Join(err, os.RemoveAll(filepath.Join(root, folder, name)))
		}
	}
	return err
}
