package fission

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs/internal/document"
	"gitfn.dev/gitfn/specs/internal/suggest"
	"gitfn.dev/gitfn/specs/internal/tree"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var packageFields = map[string]string{
	"spec.buildCommand":    "spec.buildcmd",
	"spec.source.path":     "spec.source.url",
	"spec.deployment.path": "spec.deployment.url",
}

func (a *archiveSpec) isSet() bool { return len(a.Literal) > 0 || a.URL != "" || a.Type == "oci" }

func (c converter) convertPackage(r *Result, in *packageSpec) *v1.Package {
	out := v1.PackageSpec{Environment: in.Environment.Name}
	environment := c.environmentOf(r, in.Environment)
	// Fission accepts an environment that the specs do not declare. So does gitfn, if
	// it is written as NAMESPACE/NAME.
	namespace := cmp.Or(in.Environment.Namespace, r.spec.Meta.Namespace)
	if out.Environment != "" && (environment == nil || namespace != r.spec.Meta.Namespace) {
		out.Environment = namespace + "/" + out.Environment
	}
	if environment != nil {
		r.Language = v1.Runtime{Image: environment.Runtime.Image}.OwnLanguage()
		r.OwnBuilder = buildCommand(environment.Builder.Command) != ""
	}
	isGo := r.Language == v1.Go
	switch {
	case in.Deployment.isSet() && !isGo:
		out.Deployment = c.convertArchive(r, "spec.deployment", &in.Deployment)
	case in.Source.isSet():
		out.Source, out.BuildCommand = c.convertArchive(r, "spec.source", &in.Source), buildCommand(in.BuildCommand)
	case in.Deployment.isSet():
		out.Deployment = c.convertArchive(r, "spec.deployment", &in.Deployment)
		r.warn("spec.deployment",
			"a Go deployment is a plugin, which only Fission's image loads, so `gitfn up` cannot run the package %q; use a cluster, or give it source",
			r.Name)
	}
	if in.Source.isSet() && in.Deployment.isSet() {
		field, url := "source", in.Source.URL
		if isGo {
			field, url = "deployment", in.Deployment.URL
		}
		r.Spare = &Spare{Field: field}
		if name, isUpload := strings.CutPrefix(url, "archive://"); isUpload {
			r.Spare.Upload = c.upload(r, name)
		}
	}
	return &v1.Package{Spec: out}
}

// Spare is the one of a Package's two archives that does not run.
type Spare struct {
	Field  string
	Upload *Upload // Nil if no ArchiveUploadSpec makes it.
}

// upload returns the one of a name in r's spec directory, or nil.
func (c converter) upload(r *Result, name string) *Upload {
	if found := c[key{"ArchiveUploadSpec", r.directory, name}]; found != nil {
		return found.Upload
	}
	return nil
}

func (c converter) convertArchive(r *Result, field string, in *archiveSpec) *v1.Archive {
	name, isUpload := strings.CutPrefix(in.URL, "archive://")
	switch {
	case in.Type == "oci":
		r.refuse(field+".type", "an archive of type oci is not supported; name the code in an ArchiveUploadSpec")
	case isUpload:
		if r.Upload = c.upload(r, name); r.Upload != nil {
			return &v1.Archive{Path: r.Upload.Root}
		}
		var names []string
		for other := range c {
			if other.kind == "ArchiveUploadSpec" && other.scope == r.directory {
				names = append(names, other.name)
			}
		}
		r.refuse(field+".url", "unknown archive %q; %s", name, suggest.Fix(name, names,
			"add an ArchiveUploadSpec of that name in "+r.directory))
	case len(in.Literal) > 0:
		return &v1.Archive{Literal: in.Literal}
	case in.Checksum.Sum != "":
		return &v1.Archive{
			URL: in.URL,
			Checksum: &v1.Checksum{
				Type: cmp.Or(in.Checksum.Type, v1.SHA256),
				Sum:  strings.ToLower(in.Checksum.Sum),
			},
		}
	}
	return &v1.Archive{URL: in.URL}
}

// Upload is an ArchiveUploadSpec.
type Upload struct {
	Name string
	// Root is the folder that its paths count from.
	Root string
	// Include holds its patterns, from the repository's root.
	Include []string

	place document.Place
}

func newUpload(r *Result, in *uploadSpec) *Upload {
	u := &Upload{Name: in.Name, Root: path.Dir(r.directory), place: r.Place}
	// A relative rootdir counts from where Fission's command runs, which is by
	// default the same folder.
	if u.Root = path.Join(u.Root, in.RootDir); path.IsAbs(in.RootDir) {
		u.Root = path.Clean(in.RootDir)
	}
	for _, pattern := range in.Include {
		u.Include = append(u.Include, path.Join(u.Root, pattern))
	}
	return u
}

// Choose returns what Fission would upload: one file as it is, or else each
// match under its base name.
func (u *Upload) Choose(t *tree.Tree) (content tree.Content, problems []v1.Problem) {
	var unmatched []v1.Problem
	for i, pattern := range u.Include {
		items, err := t.Glob(pattern, false)
		for _, item := range items {
			if item.Name = path.Base(item.Name); !slices.Contains(content.Items, item) {
				content.Items = append(content.Items, item)
			}
		}
		if err == nil {
			continue
		}
		problem := u.place.Problem(fmt.Sprintf("include[%d]", i), "%v", err)
		missing, isMissing := errors.AsType[*tree.MissingError](err)
		if _, noMatch := errors.AsType[*tree.NoMatchError](err); !isMissing && !noMatch {
			problems = append(problems, problem)
			continue
		}
		if IsZip(pattern) {
			state := "is not in the repository"
			if isMissing && missing.Ignored {
				state = "exists, but git ignores it"
			}
			problem.Message = fmt.Sprintf(
				"%s %s, and gitfn runs no script to make it; include the files that it is made of, such as src/*, or run `gitfn migrate specs`",
				pattern, state)
		}
		// Fission would have uploaded what git ignores, so this is a problem even if
		// other patterns match.
		if isMissing && missing.Ignored {
			problems = append(problems, problem)
		} else {
			unmatched = append(unmatched, problem)
		}
	}
	if len(u.Include) == 0 {
		problems = append(problems, u.place.Problem("include",
			"the archive %q includes nothing; list its files under include", u.Name))
	}
	if len(content.Items) == 0 {
		problems = append(problems, unmatched...)
	}
	content.AsIs = len(content.Items) == 1 && !content.Items[0].Node.IsDir()
	return content, problems
}

// IsZip says whether a path is named like a zip.
func IsZip(name string) bool { return strings.EqualFold(path.Ext(name), ".zip") }
