package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/languages"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// toolSpec says how to find a language's interpreter or compiler.
type toolSpec struct {
	commands []string
	// ask makes the command print its real path and its version, a line each. Before
	// those, Python names its installation, which a virtual environment needs beside its own.
	ask    []string
	oldest string
}

var toolSpecs = map[v1.Language]toolSpec{
	v1.Node:   {[]string{"node", "nodejs"}, []string{"-p", `process.execPath + "\n" + process.versions.node`}, "18"},
	v1.Python: {[]string{"python3", "python"}, []string{"-c", `import sys; print(sys.base_prefix); print(sys.executable); print("%d.%d.%d" % sys.version_info[:3])`}, "3.9"},
	v1.Go:     {[]string{"go"}, []string{"env", "GOROOT", "GOVERSION"}, "1.18"},
}

// foundTool is what a command on the PATH turned out to be.
type foundTool struct {
	path, version string
	// installation is what a sandbox must be able to read, to run it.
	installation []string
	modified     time.Time
}

func ownLanguage(runtime v1.Runtime) (v1.Language, error) {
	if language := runtime.OwnLanguage(); language != "" {
		return language, nil
	}
	return "", wire.Reject("`gitfn up` runs no images, and has no runtime of its own for %s; set runtime.language to node, python, go or binary", runtime.Image)
}

// tool returns the real interpreter or go command behind any shim; for the
// binary runtime, sh. It is a rejection if there is none of the wanted version.
func (b *Backend) tool(ctx context.Context, runtime v1.Runtime) (none foundTool, err error) {
	language, err := ownLanguage(runtime)
	if err != nil {
		return none, err
	}
	spec, ok := toolSpecs[language]
	if !ok {
		return foundTool{path: "/bin/sh"}, nil
	}
	commands := spec.commands
	if parts := strings.Split(runtime.Version, "."); language == v1.Python && len(parts) > 1 {
		commands = append([]string{"python" + parts[0] + "." + parts[1]}, commands...)
	}
	var problem error
	for _, command := range commands {
		onPath, err := exec.LookPath(command)
		if err != nil {
			continue
		}
		found, err := b.identify(ctx, language, onPath)
		switch {
		case err != nil && !wire.IsRejection(err):
			return none, err
		case err != nil:
		case runtime.Version != "" && !strings.HasPrefix(found.version+".", runtime.Version+"."):
			err = wire.Reject("runtime.version asks for %s %s, but %s is %s; put that version on %s, or change runtime.version",
				language, runtime.Version, found.path, found.version, b.where)
		case languages.Older(found.version, spec.oldest):
			err = wire.Reject("%s is %s %s, and gitfn needs %s or later; put a newer one on %s", found.path, language, found.version, spec.oldest, b.where)
		default:
			return found, nil
		}
		// The language's usual command says the most about what is installed.
		if problem == nil || command == spec.commands[0] {
			problem = err
		}
	}
	if problem == nil {
		problem = wire.Reject("%s is not on %s; install %s", spec.commands[0], b.where, strings.TrimSpace(string(language)+" "+runtime.Version))
	}
	return none, problem
}

// identify asks a command what it is, and again only once that file has changed.
func (b *Backend) identify(ctx context.Context, language v1.Language, command string) (foundTool, error) {
	if known, ok := b.tools.Load(command); ok {
		found := known.(foundTool)
		if info, err := os.Stat(found.path); err == nil && info.ModTime().Equal(found.modified) {
			return found, nil
		}
	}
	return b.identifying.Do(ctx, command, func(ctx context.Context) (foundTool, error) {
		found, err := b.ask(ctx, language, command)
		if err == nil {
			b.tools.Store(command, found)
		}
		return found, err
	})
}

// ask runs the operator's own command, and none of a function's code. It has no
// sandbox, as a shim needs gitfn's variables, home and folder to make its choice.
func (b *Backend) ask(ctx context.Context, language v1.Language, command string) (foundTool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	err := b.children.Run(ctx, child.Command{
		Args: append([]string{command}, toolSpecs[language].ask...), Stdout: &stdout, Stderr: &stderr,
		Env: append(os.Environ(), "GOTOOLCHAIN=local", "NODE_OPTIONS="),
	})
	if exit, exited := errors.AsType[*child.ExitError](err); err != nil && (!exited || exit.Status.Signaled()) {
		return foundTool{}, fmt.Errorf("ask %s for its version: %w", command, err)
	}
	lines := strings.Split(strings.TrimSpace(stdout.String()), "\n")
	if err != nil || len(lines) < 2 {
		return foundTool{}, wire.Reject("%s does not tell its version; repair or reinstall it\n%s", command, &stderr)
	}
	found := foundTool{path: lines[len(lines)-2], version: lines[len(lines)-1]}
	if language == v1.Go {
		found.path = filepath.Join(found.path, "bin", "go")
		found.version, _, _ = strings.Cut(strings.TrimPrefix(found.version, "go"), " ")
	}
	info, err := os.Stat(found.path)
	if err != nil {
		return foundTool{}, wire.Reject("%s stands for %s, which is missing; repair or reinstall it", command, found.path)
	}
	found.modified = info.ModTime()
	if b.policy != nil {
		found.installation = append(b.policy.Installation(filepath.Dir(found.path)), found.path)
		if language == v1.Python && len(lines) > 2 {
			found.installation = append(found.installation, b.policy.Installation(filepath.Join(lines[len(lines)-3], "bin"))...)
		}
	}
	return found, nil
}
