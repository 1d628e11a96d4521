package migrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/fission/dump"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// RestoreOptions says how to restore a dump.
type RestoreOptions struct {
	// Storage is Fission's storage service, for the archives that the dump lacks. It can be nil.
	Storage *dump.Server
	// KeepImages leaves Fission's official images in place of gitfn's own runtimes.
	KeepImages bool
	// Namespace takes the objects of the namespace default.
	Namespace string
	// Progress gets a line for each step.
	Progress io.Writer
}

// Outcome reports on one object of a dump.
type Outcome struct {
	Kind, Namespace, Name string
	// OldName is set if it was renamed.
	OldName string
	State   State
	Notes   []string
}

// Restored is a dump as a repository, in a temporary folder. Loose objects are
// made of the same repository, so that a commit of it has their names and adopts them.
type Restored struct {
	Outcomes []Outcome
	// Commit holds all that is not blocked.
	Commit *specs.Commit

	dir     string
	options specs.Options
}

// Close removes the temporary folder.
func (r *Restored) Close() error { return os.RemoveAll(r.dir) }

// Restore lays a dump out as one of Fission's spec directories, and migrates that.
func Restore(ctx context.Context, d *dump.Dump, opts RestoreOptions) (_ *Restored, err error) {
	r := &Restored{options: specs.Options{Namespace: opts.Namespace}}
	if r.dir, err = os.MkdirTemp("", "gitfn-restore"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = r.Close() // The first error is the one to report.
		}
	}()
	s := newStage(r.dir, d, opts)
	if err := s.writeCode(ctx); err != nil {
		return nil, err
	}
	s.blockExcess()
	var m *migration
	// A restore leaves blocked objects out, which can block others, so it repeats
	// until nothing more is blocked.
	for again := true; again; {
		if err := cmp.Or(ctx.Err(), s.writeSpecs()); err != nil {
			return nil, err
		}
		// The APIs of 2017 had no scaling limits, so their functions get gitfn's defaults.
		m, err = plan(r.dir, "specs", choices{
			keepImages:  opts.KeepImages,
			keepZips:    true,
			usualLimits: d.Source != dump.CRD,
		})
		if err != nil {
			return nil, err
		} else if len(m.Problems) > 0 {
			return nil, fmt.Errorf("the dump cannot be converted: %s", specs.FormatProblem(m.Problems[0]))
		}
		again = false
		for _, o := range d.Objects {
			if it := m.byID[idOf(o)]; it != nil && it.State == Blocked {
				o.Blocked, again = append([]string{}, messages(it.Notes)...), true
			}
		}
	}
	if err := m.Write(); err != nil {
		return nil, err
	}
	if r.Commit, err = new(specs.Loader).Load(os.DirFS(r.dir), r.options); err != nil {
		return nil, err
	} else if len(r.Commit.Problems) > 0 {
		return nil, fmt.Errorf("the dump cannot be converted: %s", specs.FormatProblem(r.Commit.Problems[0]))
	}
	for _, o := range d.Objects {
		// v0.1 had no packages. The ones made for its functions are listed only if they have notes.
		outcome := outcomeOf(o, m.byID[idOf(o)])
		if d.Source != dump.V01 || o.Kind != "Package" || outcome.Notes != nil {
			r.Outcomes = append(r.Outcomes, outcome)
		}
	}
	return r, nil
}

// WriteCode writes an archive of the Commit for a loose Package. That has no
// path, so its code is a lone file, or at the top of a zip.
func (r *Restored) WriteCode(w io.Writer, code *v1.Archive) error {
	if code.Path == "" {
		return r.Commit.Archives[*code.Checksum](w)
	}
	top := filepath.Join(r.dir, code.Path)
	if !isFolder(top) {
		file, err := os.Open(top)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}
	files, err := archive.AddFiles(nil, top, ".")
	if err != nil {
		return err
	}
	return archive.Write(w, files)
}

func idOf(o *dump.Object) specs.ObjectID {
	return specs.ObjectID{Kind: o.Kind, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name}
}

// messages leaves out places, and advice to remove a field: both are about files that nobody sees.
func messages(problems []v1.Problem) (all []string) {
	for _, problem := range problems {
		all = append(all, strings.TrimSuffix(problem.Message, "; remove it"))
	}
	return all
}

func outcomeOf(o *dump.Object, it *item) Outcome {
	out := Outcome{
		Kind:      o.Kind,
		Namespace: o.Metadata.Namespace,
		Name:      o.Metadata.Name,
		OldName:   o.OldName,
		State:     Blocked,
		Notes:     o.Blocked,
	}
	if o.Blocked != nil {
		return out
	}
	if out.State, out.Notes = it.State, slices.Concat(o.Notes, messages(it.Notes)); o.Notes != nil {
		out.State = Changed
	}
	if it.foldedInto != "" && it.foldedInto != out.Name {
		out.OldName, out.Name = cmp.Or(out.OldName, out.Name), it.foldedInto
	}
	var secrets, configMaps []string
	switch object := it.result.Object.(type) {
	case *v1.Environment:
		if language := object.Spec.Runtime.Language; language != "" && !it.kept {
			out.Notes = append(out.Notes, fmt.Sprintf(
				"it runs on gitfn's %s runtime, without the libraries that the image bundled; on a cluster, --keep-images keeps the image",
				language))
		}
		if defaults := object.Spec.Defaults; defaults != nil {
			secrets, configMaps = defaults.Names()
		}
		buildSecrets, buildConfigMaps := object.Spec.Builder.Inputs().Names()
		secrets = slices.Concat(secrets, buildSecrets, object.Spec.ImagePullSecrets)
		configMaps = append(configMaps, buildConfigMaps...)
	case *v1.Function:
		secrets, configMaps = object.Spec.Names()
	case *v1.MessageQueueTrigger:
		if broker := object.Spec.Broker; broker != nil && broker.SecretRef != nil {
			secrets = []string{broker.SecretRef.Name}
		}
	}
	for i, names := range [][]string{secrets, configMaps} {
		for _, name := range names {
			out.Notes = append(out.Notes, fmt.Sprintf(
				"it needs the %s %q, which no dump holds; on another cluster, create it first",
				[]string{"Secret", "ConfigMap"}[i], name))
		}
	}
	return out
}
