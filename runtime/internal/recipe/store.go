package recipe

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// storeFolder stores a zip of the given folders of root, which need not exist.
// A file can hold a secret value only if the file at its path in original does.
func (w *workspace) storeFolder(
	ctx context.Context, root string, folders []string, original *source,
) (v1.Checksum, error) {
	files, err := w.list(root, folders)
	if err != nil {
		return v1.Checksum{}, err
	}
	for _, file := range files {
		if err := w.checkForSecrets(file, original); err != nil {
			return v1.Checksum{}, err
		}
	}
	zip, err := os.CreateTemp(w.dir, "")
	if err != nil {
		return v1.Checksum{}, err
	}
	defer zip.Close()
	if err := archive.Write(zip, files); err != nil {
		return v1.Checksum{}, err
	}
	return w.put(ctx, zip.Name())
}

// storeFile stores a result that is one file.
func (w *workspace) storeFile(ctx context.Context, name string) (v1.Checksum, error) {
	if err := w.checkInside(name); err != nil {
		return v1.Checksum{}, err
	}
	info, err := os.Stat(name)
	if err != nil {
		return v1.Checksum{}, err
	} else if !info.Mode().IsRegular() {
		return v1.Checksum{}, wire.Reject("the build's result is not a file; make it one")
	}
	if err := w.config.Limits.Check(1, info.Size()); err != nil {
		return v1.Checksum{}, err
	}
	if err := w.checkForSecrets(diskFile(name, "its result"), nil); err != nil {
		return v1.Checksum{}, err
	}
	return w.put(ctx, name)
}

func diskFile(name, inArchive string) archive.File {
	return archive.File{Path: inArchive, Open: func() (io.ReadCloser, error) { return os.Open(name) }}
}

func (w *workspace) list(root string, folders []string) (files []archive.File, err error) {
	for _, folder := range folders {
		if err := w.checkInside(filepath.Join(root, folder)); err != nil {
			return nil, err
		}
	}
	var size int64
	err = walk(root, folders, func(name string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file := diskFile(filepath.Join(root, name), name)
		switch info.Mode().Type() {
		case 0:
			file.Executable, size = info.Mode()&0o111 != 0, size+info.Size()
		case fs.ModeSymlink:
			if file.Link, err = os.Readlink(filepath.Join(root, name)); err != nil {
				return err
			}
			if strings.HasPrefix(file.Link, root+"/") {
				if file.Link, err = filepath.Rel(filepath.Dir(filepath.Join(root, name)), file.Link); err != nil {
					return err
				}
			}
		default:
			return wire.Reject("the build left %s, which is not a file, a folder or a link; have it removed", name)
		}
		files = append(files, file)
		return w.config.Limits.Check(len(files), size)
	})
	return files, err
}

// walk visits all but the folders, in a fixed order, with paths that count from root. It follows no link.
func walk(root string, folders []string, visit func(name string, entry fs.DirEntry) error) error {
	for _, folder := range folders {
		top := filepath.Join(root, folder)
		err := filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			if name == top && errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil || entry.IsDir() {
				return err
			}
			return visit(strings.TrimPrefix(name, root+"/"), entry)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *workspace) checkForSecrets(file archive.File, original *source) error {
	if file.Link != "" {
		return nil
	}
	leaked, err := w.secrets.In(file.Open)
	if err != nil || len(leaked) == 0 {
		return err
	}
	// What is committed is no secret, such as a registry's address in a lock file.
	var committed []string
	if original != nil && original.has(file.Path) && original.byPath[file.Path].Link == "" {
		if committed, err = w.secrets.In(original.byPath[file.Path].Open); err != nil {
			return err
		}
	}
	for _, variable := range leaked {
		if !slices.Contains(committed, variable) {
			return wire.Reject("the build wrote the value of %s, which is from a Secret, into %s; "+
				"keep it out of the result, or move it to builder.env if it is no secret",
				variable, file.Path)
		}
	}
	return nil
}

func (w *workspace) put(ctx context.Context, name string) (v1.Checksum, error) {
	file, err := os.Open(name)
	if err != nil {
		return v1.Checksum{}, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return v1.Checksum{}, err
	}
	sum := v1.Checksum{Type: v1.SHA256, Sum: hex.EncodeToString(hash.Sum(nil))}
	missing, err := w.config.Storage.Renew(ctx, protocol.ArchiveKey(sum))
	if err == nil && len(missing) > 0 {
		err = w.config.Storage.Put(ctx, protocol.ArchiveKey(sum), io.NewSectionReader(file, 0, size))
	}
	if err != nil {
		return v1.Checksum{}, fmt.Errorf("store the build's result: %w", err)
	}
	return sum, nil
}
