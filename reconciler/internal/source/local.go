package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"
)

func (s *Source) localHead(ctx context.Context) (*Commit, error) {
	repo, err := s.openLocal()
	if err != nil {
		return nil, err
	}
	if s.config.Worktree {
		return s.worktreeHead(ctx, repo)
	}
	id, err := s.choose(repo, repo.workDir == "")
	if err != nil {
		return nil, err
	}
	commit, err := s.load(id)
	if err != nil {
		return nil, s.unreadable(err)
	}
	return commit, nil
}

// openLocal finds the repository anew, as it can be made or replaced at any time.
func (s *Source) openLocal() (*repository, error) {
	repo, err := findRepository(s.address.path)
	if err != nil {
		return nil, err
	}
	if err := repo.readConfig(); err != nil {
		return nil, err
	}
	dirs := objectDirs(filepath.Join(repo.commonDir, "objects"), nil)
	if s.config.Worktree {
		dirs = append(dirs, s.snapshotObjects())
	}
	s.store.use(dirs)
	return repo, nil
}

func (s *Source) unreadable(err error) error {
	if errors.Is(err, errNoCommit) {
		return err
	}
	return fmt.Errorf("cannot read %s: %w; check it with git fsck, and that it is not a partial clone",
		s.address.name, err)
}

// repository is a repository on this machine. Each use opens its own.
type repository struct {
	// gitDir holds HEAD and the index, and commonDir the rest. They differ in a
	// linked work tree.
	gitDir, commonDir string
	// workDir is empty if the repository is bare.
	workDir string
	config  *config.Config
	// packed is what packed-refs held when the file was as packedInfo says.
	packed     map[string]string
	packedInfo fs.FileInfo
}

// findRepository returns the repository that path is, or is inside.
func findRepository(path string) (*repository, error) {
	dir, err := filepath.Abs(path)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if absent(err) {
		return nil, fmt.Errorf("%s is not a git repository: there is no such folder; "+
			"correct the path, or start a remote URL with https:// or ssh://", path)
	}
	for err == nil {
		var repo *repository
		if repo, err = repositoryAt(dir); repo != nil {
			return repo, nil
		}
		if err == nil && dir == filepath.Dir(dir) {
			return nil, fmt.Errorf("%s is not a git repository; run git init in it, or correct the path", path)
		}
		dir = filepath.Dir(dir)
	}
	return nil, fmt.Errorf("cannot open the repository %s: %w; check its path and permissions", path, err)
}

// repositoryAt returns nil if dir is neither a work tree's root nor a bare repository.
func repositoryAt(dir string) (*repository, error) {
	r := &repository{gitDir: filepath.Join(dir, ".git"), workDir: dir}
	info, err := os.Stat(r.gitDir)
	switch {
	case absent(err):
		r.gitDir, r.workDir = dir, ""
	case err != nil:
		return nil, err
	case !info.IsDir():
		link, err := os.ReadFile(r.gitDir)
		if err != nil {
			return nil, err
		}
		r.gitDir = from(dir, strings.TrimPrefix(string(link), "gitdir:"))
	}
	r.commonDir = r.gitDir
	if link, err := os.ReadFile(filepath.Join(r.gitDir, "commondir")); err == nil {
		r.commonDir = from(r.gitDir, string(link))
	}
	for _, part := range []string{filepath.Join(r.gitDir, headRef), filepath.Join(r.commonDir, "objects")} {
		// A broken .git is an error: the repository above it is another one.
		if _, err := os.Stat(part); absent(err) && r.workDir == "" {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *repository) readConfig() error {
	var err error
	if r.config, err = readGitConfig(filepath.Join(r.commonDir, "config")); err != nil {
		return err
	}
	extensions := r.config.Section("extensions")
	if strings.EqualFold(extensions.Option("objectformat"), "sha256") {
		return sha256Error(r.commonDir)
	}
	if strings.EqualFold(extensions.Option("refstorage"), "reftable") {
		return fmt.Errorf("%s keeps its refs in a reftable, which is not supported; "+
			"run git refs migrate --ref-format=files in it", r.commonDir)
	}
	return nil
}

func sha256Error(name string) error {
	return fmt.Errorf("%s is a SHA-256 repository, which is not supported; "+
		"use one made with git init --object-format=sha1", name)
}

// readGitConfig returns what it understands of a file: git accepts more than
// go-git does, and a strange alias must not stop a deployment.
func readGitConfig(path string) (*config.Config, error) {
	content, err := readOptional(path)
	parsed := config.New()
	_ = config.NewDecoder(bytes.NewReader(content)).Decode(parsed)
	return parsed, err
}

// objectDirs appends dir, and the alternates that it borrows from, to dirs.
func objectDirs(dir string, dirs []string) []string {
	if slices.Contains(dirs, dir) {
		return dirs
	}
	dirs = append(dirs, dir)
	// If the list is unreadable, the objects that it would give are reported missing.
	alternates, _ := os.ReadFile(filepath.Join(dir, "info", "alternates"))
	for line := range strings.Lines(string(alternates)) {
		if !strings.HasPrefix(line, "#") {
			dirs = objectDirs(from(dir, line), dirs)
		}
	}
	return dirs
}

// resolve does not use go-git, which passes over an unreadable ref to its stale
// packed value: that would deploy an old commit.
func (r *repository) resolve(name string) (string, plumbing.Hash, error) {
	const maxLinks = 5
	for range maxLinks {
		value, found, err := r.readRef(name)
		if err != nil {
			return name, plumbing.ZeroHash, fmt.Errorf("cannot read the %s: %w; "+
				"check the repository's permissions", describe(name), err)
		}
		if !found || plumbing.IsHash(value) {
			return name, plumbing.NewHash(value), nil
		}
		target, ok := strings.CutPrefix(value, "ref: ")
		if !ok || !validRef(target) {
			break
		}
		name = target
	}
	return name, plumbing.ZeroHash, fmt.Errorf("the ref %s in %s is damaged; "+
		"set it again with git update-ref", name, r.commonDir)
}

func (r *repository) readRef(name string) (value string, found bool, err error) {
	dir := r.commonDir
	if name == headRef {
		dir = r.gitDir
	}
	content, err := os.ReadFile(filepath.Join(dir, name))
	if !absent(err) {
		return string(bytes.TrimSpace(content)), true, err
	}
	packed, err := r.packedRefs()
	value, found = packed[name]
	return value, found, err
}

func (r *repository) packedRefs() (map[string]string, error) {
	path := filepath.Join(r.commonDir, "packed-refs")
	info, err := os.Stat(path)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	} else if unchanged(r.packedInfo, info) {
		return r.packed, nil
	}
	content, err := readOptional(path)
	if err != nil {
		return nil, err
	}
	r.packed, r.packedInfo = map[string]string{}, info
	for line := range strings.Lines(string(content)) {
		if id, name, ok := strings.Cut(strings.TrimSpace(line), " "); ok && id != "#" {
			r.packed[name] = id
		}
	}
	return r.packed, nil
}

func (r *repository) branches() ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(r.commonDir), strings.TrimSuffix(branchPrefix, "/"), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && validRef(name) {
			names = append(names, name)
		}
		if absent(err) {
			return nil
		}
		return err
	})
	packed, packedErr := r.packedRefs()
	for name := range packed {
		if strings.HasPrefix(name, branchPrefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), errors.Join(err, packedErr)
}

// from returns the path that a line in one of git's files names.
func from(dir, line string) string {
	path := strings.TrimSpace(line)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// absent says whether err means that no such file is at a path.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR)
}

func readOptional(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if absent(err) {
		return nil, nil
	}
	return content, err
}
