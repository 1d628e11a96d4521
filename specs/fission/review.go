package fission

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/internal/tree"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// LoneFile is the name in Code of an archive that is one file, and no zip.
const LoneFile = "."

// maxSourceBytes bounds a file whose text is looked at. A larger one is data.
const maxSourceBytes = 4 << 20

// Code is an archive's files by name. Each gives nil if it is too large or cannot be read.
type Code map[string]func() []byte

// CodeOf returns the code that content makes. A zip of more than limit bytes counts as empty.
func CodeOf(t *tree.Tree, content tree.Content, limit int64) Code {
	if content.AsIs {
		whole, _ := t.ReadAll(content.Items[0].Node, limit)
		return Unpack(whole)
	}
	code := Code{}
	for _, file := range t.Files(content.Items) {
		code[file.Name] = func() []byte {
			text, _ := t.ReadAll(file.Node, maxSourceBytes)
			return text
		}
	}
	return code
}

// Unpack returns the code in a zip, or in one file.
func Unpack(content []byte) Code {
	reader, err := archive.NewReader(bytes.NewReader(content), int64(len(content)), archive.Limits{}.OrDefault())
	if err != nil {
		return Code{LoneFile: func() []byte { return content }}
	}
	code := Code{}
	for _, entry := range reader.File {
		if entry.FileInfo().IsDir() {
			continue
		}
		code[path.Clean(entry.Name)] = func() []byte {
			file, err := entry.Open()
			if err != nil || entry.UncompressedSize64 > maxSourceBytes {
				return nil
			}
			defer file.Close()
			text, _ := io.ReadAll(file)
			return text
		}
	}
	return code
}

// Text returns a file's content, or nil.
func (c Code) Text(name string) []byte {
	if read := c[name]; read != nil {
		return read()
	}
	return nil
}

// Find returns the first of the function's own scripts whose text passes a test, or "".
func (c Code) Find(test func(text []byte) bool) string {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		isScript := slices.Contains(
			[]string{"", LoneFile, ".js", ".mjs", ".cjs", ".ts", ".py", ".go", ".sh"},
			path.Ext(name))
		if isScript && !strings.Contains(name, "node_modules/") && test(c.Text(name)) {
			return name
		}
	}
	return ""
}

func (c Code) manifest() (manifest struct{ Scripts, Dependencies map[string]any }) {
	_ = json.Unmarshal(c.Text("package.json"), &manifest) // The build reports one that is malformed.
	return manifest
}

// HasBuildScript says whether the usual build for Node would run `npm run build`.
func (c Code) HasBuildScript() bool { return c.manifest().Scripts["build"] != nil }

var requirement = regexp.MustCompile(`(?m)^[ \t]*([\w-]+)`)

// Uninstalled returns the manifest that lists dependencies which the code does not
// bring along, or "".
func (c Code) Uninstalled(language v1.Language) string {
	has := func(test func(name string) bool) bool { return slices.ContainsFunc(slices.Collect(maps.Keys(c)), test) }
	switch language {
	case v1.Node:
		if len(c.manifest().Dependencies) > 0 &&
			!has(func(name string) bool { return strings.HasPrefix(name, "node_modules/") }) {
			return "package.json"
		}
	case v1.Python:
		first := requirement.FindSubmatch(c.Text("requirements.txt"))
		if first != nil && !has(func(name string) bool {
			return strings.Contains(name, "-info/") ||
				strings.HasPrefix(name, strings.ToLower(string(first[1]))+"/")
		}) {
			return "requirements.txt"
		}
	}
	return ""
}

// Review warns of what a Package's code would do otherwise than in Fission.
func (r *Result) Review(code Code) (warnings []v1.Problem) {
	spec := r.Object.(*v1.Package).Spec
	if manifest := code.Uninstalled(r.Language); spec.Deployment != nil && manifest != "" {
		warnings = append(warnings, r.Place.Problem("spec.deployment",
			"a deployment runs as it is, and git does not hold the dependencies in its %s; write source for deployment, or run `gitfn migrate specs`", manifest))
	}
	if r.Language == v1.Node && spec.Source != nil && spec.BuildCommand == "" && !r.OwnBuilder &&
		code.HasBuildScript() {
		warnings = append(warnings, r.Place.Problem("spec.source",
			"gitfn runs the build script in package.json, which Fission's builder does not; if it must not run, set buildcmd (buildCommand once migrated) to npm install"))
	}
	for _, mount := range mounts {
		users := slices.DeleteFunc(slices.Clone(r.Functions), func(fn *Result) bool {
			return !mount.isUsed(fn.Object.(*v1.Function))
		})
		if len(users) == 0 {
			continue
		}
		file := code.Find(func(text []byte) bool {
			return bytes.Contains(text, []byte(mount.path)) && !bytes.Contains(text, []byte(mount.variable)) &&
				regexp.MustCompile("[\"'`\\s=<]"+mount.path+`\b`).Match(text)
		})
		if file == "" {
			continue
		} else if file == LoneFile {
			file = "the code"
		}
		for _, fn := range users {
			warnings = append(warnings, fn.Place.Problem(mount.field,
				"%s names %s, which exists in pods but not under `gitfn up`; %s", file, mount.path,
				mount.fix))
		}
	}
	return warnings
}

// mounts are the folders that Fission mounts in its pods. Code that mentions gitfn's
// variable is taken to use the path only as a fallback.
var mounts = []struct {
	path, variable, field, fix string
	isUsed                     func(*v1.Function) bool
}{
	{"/secrets", "GITFN_SECRETS", "spec.secrets",
		"start the path with $GITFN_SECRETS, which works in both",
		func(fn *v1.Function) bool { return len(fn.Spec.Secrets) > 0 }},
	{"/configs", "GITFN_CONFIGS", "spec.configMaps",
		"start the path with $GITFN_CONFIGS, which works in both",
		func(fn *v1.Function) bool { return len(fn.Spec.ConfigMaps) > 0 }},
	{"/userfunc", "GITFN_", "spec.package",
		"use a path from the working directory, which is the function's folder",
		func(*v1.Function) bool { return true }},
}

// LeftOut warns of the files that a Package's patterns match, and that git ignores.
func (r *Result) LeftOut(t *tree.Tree, patterns []string) []v1.Problem {
	var names []string
	for _, pattern := range patterns {
		names = append(names, t.Ignored(pattern)...)
	}
	isBuilt := r.Object.(*v1.Package).Spec.Source != nil
	names = slices.DeleteFunc(names, func(name string) bool {
		base := path.Base(name)
		return base == "__pycache__" || base == ".DS_Store" || path.Ext(base) == ".pyc" ||
			IsZip(base) || isBuilt && base == "node_modules"
	})
	if len(names) == 0 {
		return nil
	} else if len(names) > 3 {
		names = append(names[:3], "more")
	}
	return []v1.Problem{
		r.Place.Problem("",
			"the archive leaves out what git ignores (%s), which Fission would upload; commit what the code needs, or have a build make it",
			strings.Join(names, ", ")),
	}
}
