package sidecar

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// treesFolder, in the code's volume, is where archives are unpacked.
const treesFolder = ".gitfn"

// fetch unpacks an artifact where the runtime can read it, whatever its user.
func fetch(ctx context.Context, from *fetcher.Fetcher, artifact v1.Artifact) (*fetcher.Code, error) {
	code, err := from.Fetch(ctx, artifact)
	if err != nil {
		return nil, err
	}
	for _, folder := range []string{code.Root, code.Dependencies} {
		for folder != "" && filepath.Base(folder) != treesFolder {
			folder = filepath.Dir(folder)
			if err := os.Chmod(folder, 0o755); err != nil {
				return nil, err
			}
		}
	}
	return code, nil
}

// place puts the function's own file or folder at path, as a Fission image expects.
// With keepArchive, that is always one file.
func place(
	ctx context.Context, from *fetcher.Fetcher, artifact v1.Artifact, keepArchive bool, path string,
) error {
	if keepArchive && artifact.Code.Main == "" {
		return from.FetchFile(ctx, artifact.Code.Checksum, path)
	}
	code, err := fetch(ctx, from, artifact)
	if err != nil {
		return err
	}
	if info, err := os.Stat(code.Main); err == nil && info.IsDir() && keepArchive {
		return fetcher.RejectFault(pack(code.Main, path))
	}
	if isAlone(code) {
		return os.Rename(code.Main, path)
	}
	// Link instead of moving, so that relative paths still lead to the other files of the
	// archive.
	return os.Symlink(code.Main, path)
}

// isAlone reports whether an archive holds nothing but the function's own file or folder.
func isAlone(code *fetcher.Code) bool {
	for path := code.Main; path != code.Root; path = filepath.Dir(path) {
		siblings, err := os.ReadDir(filepath.Dir(path))
		if err != nil || len(siblings) > 1 || siblings[0].Type() == fs.ModeSymlink {
			return false
		}
	}
	return true
}

// pack writes a folder's content as a zip.
func pack(folder, name string) error {
	var files []archive.File
	tree := os.DirFS(folder)
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file := archive.File{
			Path: path, Executable: info.Mode()&0o100 != 0,
			Open: func() (io.ReadCloser, error) { return tree.Open(path) },
		}
		if entry.Type() == fs.ModeSymlink {
			file.Link, err = fs.ReadLink(tree, path)
		}
		files = append(files, file)
		return err
	})
	if err != nil {
		return err
	}
	zip, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(archive.Write(zip, files), zip.Close())
}
