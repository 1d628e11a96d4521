package recipe

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// pythonPackages is where the dependencies appear, beside requirements.txt.
const pythonPackages = ".python-packages"

func (j *job) buildPython(ctx context.Context) (v1.Artifact, error) {
	folders := j.source.above(j.source.home, "requirements.txt")
	if len(folders) == 0 {
		return j.unbuilt(nil), nil
	}
	r := requirements{source: j.source, folder: folders[0], files: manifests{}, lists: manifests{}}
	if err := r.read(path.Join(r.folder, "requirements.txt")); err != nil || !r.needed {
		return j.unbuilt(nil), err
	}
	maps.Copy(r.files, r.lists)
	folder := relative(r.files.base(), r.folder)
	sum, err := j.install(ctx, r.files, []string{folder}, func(ctx context.Context, w *workspace) (v1.Checksum, error) {
		return w.pipInstall(ctx, folder)
	})
	return j.unbuilt(&v1.Layer{Checksum: sum, Path: path.Join(r.folder, pythonPackages)}), err
}

// compileAll writes .pyc files that are not tied to modification times, which an
// archive does not keep. A file that does not compile may be a template, so that is no failure.
const compileAll = `import compileall, py_compile, sys
compileall.compile_dir(sys.argv[1], ddir="", quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)`

func (w *workspace) pipInstall(ctx context.Context, folder string) (v1.Checksum, error) {
	target, details := filepath.Join(w.dir, "packages"), filepath.Join(w.dir, "pip.log")
	err := w.run(ctx, step{
		title: "pip install -r requirements.txt", folder: folder, details: details,
		args: []string{
			w.tool.Path, "-m", "pip", "install", "-r", "requirements.txt", "--target", target,
			"--no-compile", "--no-warn-conflicts", "--progress-bar", "off", "--log", details,
		},
		// A user's own pip settings may ask for these, and --target goes with neither.
		env: []string{"PIP_USER=0", "PIP_REQUIRE_VIRTUALENV=0"},
	})
	if err != nil {
		return v1.Checksum{}, err
	}
	compile := []string{w.tool.Path, "-I", "-W", "ignore", "-c", compileAll, target}
	err = w.run(ctx, step{title: "python -m compileall", args: compile})
	if err != nil {
		return v1.Checksum{}, err
	}
	return w.storeFolder(ctx, target, []string{"."}, nil)
}

// requirements finds what a requirements.txt makes pip read.
type requirements struct {
	source *source
	// folder is where pip runs.
	folder string
	// lists holds the requirements files, rewritten, and files all that they point to.
	lists, files manifests
	needed       bool
}

var (
	pipComment = regexp.MustCompile(`(^|\s)#.*`)
	pipOption  = regexp.MustCompile(`^(--[a-z-]+|-[a-z])[=\s]*(.*)`)
	// pipPath matches ./lib[extra], dist/a.whl and name @ file:lib, before any marker or option.
	pipPath = regexp.MustCompile(`^(?:(?:[^@/]+@\s*)?file:([^\s;#\[]+)|` +
		`(\.[^\s;#\[]*|[^\s;#\[:@]*(?:/[^\s;#\[]*|\.whl|\.zip|\.tar\.gz))(?:[\s;#\[]|$))`)
)

func (r *requirements) read(name string) error {
	if _, seen := r.lists[name]; seen {
		return nil
	}
	r.lists.add(fileWith(name, nil))
	text, err := r.source.text(name)
	if err != nil {
		return err
	}
	// PowerShell writes `pip freeze > requirements.txt` in UTF-16.
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return wire.Reject("%s cannot be read (%v); save it as UTF-8", name, err)
	}
	var rewritten []byte
	for line := range strings.Lines(strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(string(text))) {
		if line, err = r.follow(name, strings.TrimSpace(pipComment.ReplaceAllString(line, ""))); err != nil {
			return err
		}
		rewritten = fmt.Appendln(rewritten, line)
	}
	r.lists.add(fileWith(name, rewritten))
	return nil
}

// follow notes what one line of a list refers to, and returns the line for pip.
func (r *requirements) follow(list, line string) (string, error) {
	option := pipOption.FindStringSubmatch(line)
	if option == nil {
		return line, r.require(list, line)
	}
	value := strings.Trim(option[2], `"'`)
	target, remote := resolve(path.Dir(list), value), strings.Contains(value, "://")
	switch option[1] {
	case "-e", "--editable":
		if r.source.hasFolder(resolve(r.folder, value)) {
			value = "./" + value // Without -e, a bare name would be sought in the index.
		}
		// An editable install would only point at the build's folder.
		return value, r.require(list, value)
	case "-r", "--requirement", "-c", "--constraint":
		if remote {
			r.needed = true
			return line, nil
		}
		if !r.source.has(target) {
			return "", notIncluded(list, target)
		}
		return line, r.read(target)
	case "-f", "--find-links":
		if !remote {
			r.files.add(r.source.below(target)...)
			r.files.add(r.source.below(resolve(r.folder, value))...)
		}
	}
	return line, nil
}

func (r *requirements) require(list, requirement string) error {
	r.needed = r.needed || requirement != ""
	match := pipPath.FindStringSubmatch(requirement)
	if match == nil {
		return nil
	}
	written := match[2]
	if unescaped, err := url.PathUnescape(match[1]); err == nil && written == "" {
		written = unescaped
	}
	target := resolve(r.folder, written)
	files := r.source.below(target)
	if len(files) == 0 {
		return notIncluded(list, target)
	}
	r.files.add(files...)
	return nil
}
