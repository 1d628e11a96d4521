package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/fission"
	"gitfn.dev/gitfn/specs/fission/dump"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// stage writes a dump as code files and a spec directory. Every name in a
// Dump is a DNS label, so no path that is made of them leads elsewhere.
type stage struct {
	RestoreOptions
	dump *dump.Dump
	dir  string

	users    map[*dump.Object][]*dump.Object
	includes map[*dump.Object]string   // The pattern for a Package's code.
	files    map[*dump.Object][]string // What has been written for a Package.
	taken    map[string]bool
	nested   bool // Each namespace has folders of its own.
	size     int64
}

func newStage(dir string, d *dump.Dump, opts RestoreOptions) *stage {
	s := &stage{
		RestoreOptions: opts, dump: d, dir: dir, taken: map[string]bool{},
		users: map[*dump.Object][]*dump.Object{}, includes: map[*dump.Object]string{},
		files: map[*dump.Object][]string{},
	}
	for _, o := range d.Objects {
		s.nested = s.nested || o.Metadata.Namespace != "default"
		for _, needed := range o.Needs {
			s.users[needed] = append(s.users[needed], o)
		}
	}
	return s
}

// pathOf returns a path, without extension, that is named after the function that an
// object goes with.
func (s *stage) pathOf(folder string, o *dump.Object) string {
	name := o.Metadata.Name
	switch {
	case o.Kind == "Environment":
		name = "environments"
	case o.Kind == "Package" && len(s.users[o]) == 1:
		name = s.users[o][0].Metadata.Name
	case strings.HasSuffix(o.Kind, "Trigger") && len(o.Needs) > 0:
		name = o.Needs[0].Metadata.Name
	}
	if s.nested {
		folder = path.Join(folder, o.Metadata.Namespace)
	}
	return path.Join(folder, name)
}

func (s *stage) spreadBlocks() {
	for _, o := range s.dump.Objects {
		for _, needed := range o.Needs {
			if needed.Blocked != nil && o.Blocked == nil {
				o.Block("it needs the %s %q, which is blocked", needed.Kind, needed.Metadata.Name)
			}
		}
	}
}

// blockExcess blocks the functions past the limit. A load reports only the first of
// them, so each would otherwise need another load.
func (s *stage) blockExcess() {
	s.spreadBlocks()
	count := 0
	for _, o := range s.dump.Objects {
		if o.Kind == "Function" && o.Blocked == nil {
			if count++; count > specs.MaxFunctions {
				o.Block("it is past the limit of %d functions in one restore", specs.MaxFunctions)
			}
		}
	}
}

func (s *stage) writeCode(ctx context.Context) error {
	s.spreadBlocks()
	packages := slices.DeleteFunc(slices.Clone(s.dump.Objects), func(o *dump.Object) bool {
		return o.Kind != "Package" || o.Blocked != nil
	})
	for i, pkg := range packages {
		fmt.Fprintf(s.Progress, "[%d/%d] reading the code of %s\n", i+1, len(packages), pkg.Metadata.Name)
		if err := s.writePackage(ctx, pkg); err != nil {
			return fmt.Errorf("package %s: %w", pkg.Metadata.Name, err)
		}
	}
	return nil
}

func (s *stage) writePackage(ctx context.Context, pkg *dump.Object) error {
	var environment dump.Fields
	if len(pkg.Needs) > 0 {
		environment = pkg.Needs[0].Spec
		s.followEnvironment(pkg, pkg.Needs[0].Metadata)
	}
	has := func(field string) bool {
		return pkg.Spec.In(field).Text("literal")+pkg.Spec.In(field).Text("url") != ""
	}
	isGo := v1.Runtime{Image: environment.In("runtime").Text("image")}.OwnLanguage() == v1.Go
	// As in the converter, what ran in Fission runs here, unless that is a Go plugin.
	runs := "deployment"
	if has("source") && (isGo || !has("deployment")) {
		runs = "source"
		pkg.Spec.Set("deployment", nil)
	}
	if dump.IsHeld(pkg.Spec.In(runs)) {
		name, err := s.writeArchive(ctx, pkg, runs, "functions", environment)
		if isArchivesFault(err) {
			pkg.Block("its %s cannot be restored: %v", runs, err)
			return nil
		} else if err != nil {
			return err
		}
		if s.includes[pkg] = name; isFolder(filepath.Join(s.dir, name)) {
			s.includes[pkg] += "/*"
		}
		pkg.Spec.Set(runs, map[string]any{"url": "archive://" + uploadName(pkg)})
	}
	if runs == "source" || !has("source") {
		return nil
	}
	if !dump.IsHeld(pkg.Spec.In("source")) {
		pkg.Note("it runs the deployment that Fission had, and the url of its source is left out")
	} else if name, err := s.writeArchive(ctx, pkg, "source", "sources", environment); isArchivesFault(err) {
		pkg.Note("it runs the deployment that Fission had, but its source cannot be restored: %v", err)
	} else if err != nil {
		return err
	} else {
		pkg.Note("it runs the deployment that Fission had; to build it instead, point it at its source, which --to-dir puts in %s", name)
	}
	pkg.Spec.Set("source", nil)
	return nil
}

// followEnvironment keeps a Package with its Environment wherever the namespace
// default goes, or says how to.
func (s *stage) followEnvironment(pkg *dump.Object, environment dump.Metadata) {
	if environment.Namespace == pkg.Metadata.Namespace {
		pkg.Spec.In("environment").Set("namespace", nil)
	} else if environment.Namespace == "default" && s.Namespace != "" && s.Namespace != "default" {
		pkg.Note(
			"it names the environment default/%[1]s, which --repo moves; change that to %[2]s/%[1]s",
			environment.Name, s.Namespace)
	}
}

func isArchivesFault(err error) bool {
	_, isMissing := errors.AsType[*dump.MissingError](err)
	_, isInvalid := errors.AsType[*archive.Error](err)
	return isMissing || isInvalid
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func uploadName(pkg *dump.Object) string { return pkg.Metadata.Namespace + "." + pkg.Metadata.Name }

// writeArchive writes one archive of a Package as a file or a folder, and returns its path.
func (s *stage) writeArchive(
	ctx context.Context, pkg *dump.Object, field, folder string, environment dump.Fields,
) (string, error) {
	name := s.pathOf(folder, pkg)
	for n := 2; s.taken[name]; n++ {
		name = fmt.Sprint(s.pathOf(folder, pkg), "-", n)
	}
	s.taken[name] = true
	file, err := os.CreateTemp(s.dir, "archive")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := s.dump.CopyCode(ctx, file, pkg.Spec.In(field), s.Storage); err != nil {
		return "", err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	head := make([]byte, 4)
	n, _ := file.ReadAt(head, 0) // A file can be shorter.
	image := environment.In("runtime").Text("image")
	var unpacked *archive.Zip
	if !archive.IsZip(head[:n]) {
		extension := extensionOf(image, string(head[:n]))
		if extension == ".py" && importsModule(file, path.Base(name)) {
			name += "_function" // Under the function's name, it would import itself.
		}
		name += extension
	} else if unpacked, err = archive.Open(file, size, archive.Limits{}.OrDefault()); err != nil {
		return "", err
	} else if why := whyZipped(unpacked, environment, s.KeepImages); why != "" {
		pkg.Note("its %s stays a zip, since %s", field, why)
		name, unpacked = name+".zip", nil
	} else {
		size = unpacked.Bytes
	}
	if s.size += size; s.size > dump.MaxCode {
		return "", fmt.Errorf("the code unpacks to more than the limit of %d MiB", dump.MaxCode>>20)
	}
	target := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return "", err
	}
	if unpacked != nil {
		err = unpacked.Unpack(ctx, target)
	} else if start := string(head[:n]); strings.HasPrefix(start, "#!") || start == elfMagic {
		err = errors.Join(file.Chmod(0o755), os.Rename(file.Name(), target))
	} else {
		err = os.Rename(file.Name(), target)
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(target))
	}
	s.files[pkg] = append(s.files[pkg], target)
	return name, nil
}

// writeSpecs writes the spec directory anew, and removes the code of what is blocked.
func (s *stage) writeSpecs() error {
	s.spreadBlocks()
	files, gone := map[string][]byte{}, []string{filepath.Join(s.dir, "specs")}
	for _, o := range s.dump.Objects {
		if o.Blocked != nil {
			gone = append(gone, s.files[o]...)
			continue
		}
		metadata := o.Metadata
		if metadata.Namespace == "default" {
			// Even if it stays in Fission's form, it goes with the rest to the Repository's.
			metadata.Namespace = ""
		}
		documents := []map[string]any{
			{"apiVersion": fission.Format.APIVersion, "kind": o.Kind, "metadata": metadata, "spec": o.Spec},
		}
		if include := s.includes[o]; include != "" {
			documents = append(documents, map[string]any{
				"kind":    "ArchiveUploadSpec",
				"name":    uploadName(o),
				"include": []string{include},
			})
		}
		name := filepath.Join(s.dir, s.pathOf("specs", o)+".yaml")
		for _, document := range documents {
			text, err := yaml.Marshal(document)
			if err != nil {
				return fmt.Errorf("%s %s: %w", o.Kind, o.Metadata.Name, err)
			}
			files[name] = append(append(files[name], "---\n"...), text...)
		}
	}
	for _, name := range gone {
		if err := os.RemoveAll(name); err != nil {
			return err
		}
	}
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, text, 0o644)); err != nil {
			return err
		}
	}
	return os.MkdirAll(gone[0], 0o755)
}
