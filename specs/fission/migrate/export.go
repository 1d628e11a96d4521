package migrate

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs"
)

// partialName holds a file until all of it is written. A later run reuses what one
// that was cut off has left.
const partialName = ".gitfn-partial"

// Changes lists the files that dir lacks, and those that it has with other content.
// Code comes before the specs that name it.
func (r *Restored) Changes(dir string) (missing, different []string, err error) {
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
		err = checkSpecsStay(root.FS())
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return nil, nil, err
	}
	staged := os.DirFS(r.dir)
	err = fs.WalkDir(staged, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		var want, got [sha256.Size]byte
		if err = fs.ErrNotExist; root != nil {
			got, err = sumOf(root.FS(), name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, name)
			return nil
		} else if err != nil {
			return fmt.Errorf("%w; move it out of the way, or name another folder", err)
		}
		if want, err = sumOf(staged, name); want != got {
			different = append(different, name)
		}
		return err
	})
	return missing, different, err
}

// checkSpecsStay refuses a repository whose specs a new folder named specs would hide.
func checkSpecsStay(fsys fs.FS) error {
	if _, err := fs.Stat(fsys, "specs"); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	commit, err := new(specs.Loader).Load(fsys, specs.Options{})
	if err == nil && len(commit.All()) > 0 {
		err = errors.New("the folder has specs, and once there is a folder named specs, only that is read; move them there first, or name another folder")
	}
	return err
}

func sumOf(fsys fs.FS, name string) (sum [sha256.Size]byte, err error) {
	file, err := fsys.Open(name)
	if err != nil {
		return sum, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return [sha256.Size]byte(hash.Sum(nil)), err
}

// Export writes files into dir, each whole or not at all. No link there leads a write outside it.
func (r *Restored) Export(dir string, names []string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Sorted(slices.Values(names)) {
		if err := export(root, os.DirFS(r.dir), name); err != nil {
			return err
		}
	}
	return nil
}

func export(root *os.Root, staged fs.FS, name string) error {
	from, err := staged.Open(name)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if info.Mode()&0o100 != 0 {
		mode = 0o777
	}
	if err := errors.Join(root.MkdirAll(path.Dir(name), 0o777), root.RemoveAll(partialName)); err != nil {
		return err
	}
	to, err := root.OpenFile(partialName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Close()); err != nil {
		return err
	}
	return root.Rename(partialName, name)
}

// Verify returns what keeps a commit of dir from running the restored code, such
// as specs that were there before, or a .gitignore.
func (r *Restored) Verify(dir string) (problems []string, err error) {
	commit, err := new(specs.Loader).Load(os.DirFS(dir), r.options)
	if err != nil {
		return nil, err
	}
	for _, problem := range commit.Problems {
		problems = append(problems, specs.FormatProblem(problem))
	}
	var incomplete []string
	for _, pkg := range r.Commit.Packages {
		code := cmp.Or(pkg.Spec.Deployment, pkg.Spec.Source)
		_, found := commit.Positions[specs.ObjectID{Kind: "Package", Namespace: pkg.Namespace, Name: pkg.Name}]
		if !found || code.URL == "" && commit.Archives[*code.Checksum] == nil {
			incomplete = append(incomplete, pkg.Name)
		}
	}
	if incomplete != nil {
		problems = append(problems, fmt.Sprintf(
			"a commit would not hold the restored code of %s; check what git ignores, and what else is in those folders",
			strings.Join(incomplete, ", ")))
	}
	return problems, nil
}
