// Package local knows this machine: the git repository that the user is in, where
// data directories go, and which `gitfn up` is running.
package local

import (
	"errors"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
)

// Source is a git source as the user named it, tidied.
type Source struct {
	// URL holds no password. For a local source it is the repository's absolute path.
	URL string
	// Credentials is what the URL held, as a Secret's data, or nil.
	Credentials map[string][]byte
	// Secrets holds the data of each Secret that `gitfn up` keeps, by name. Nil data
	// is for one that this run has no use for.
	Secrets map[string]map[string][]byte
	Local   bool
	// Missing says that there is no repository at a local path.
	Missing bool
	// Folder is set if the path led to a folder within the repository.
	Folder string
}

// ParseSource reads a git URL, or a path that counts from base.
func ParseSource(text, base string) (Source, error) {
	path, isFile := strings.CutPrefix(text, "file://")
	if !isFile && strings.Contains(text, "://") {
		return parseURL(text)
	}
	// As in git, a colon before any slash means [user@]host:path.
	if before, _, found := strings.Cut(path, ":"); found && !strings.Contains(before, "/") {
		return Source{URL: text}, nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return Source{}, err
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	root := repositoryAround(path)
	if root == "" {
		return Source{URL: path, Local: true, Missing: true}, nil
	}
	source := Source{URL: root, Local: true}
	// "." means the repository that the user is in, wherever in it.
	folder, ok := strings.CutPrefix(path, root+string(filepath.Separator))
	if ok && text != "." && folder != git.GitDirName {
		source.Folder = filepath.ToSlash(folder)
	}
	return source, nil
}

func parseURL(text string) (Source, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" {
		// The parser's own error would quote the password.
		return Source{}, errors.New(
			"the source is not a valid URL; write it like https://example.com/team/app.git, with special characters in a password escaped")
	}
	var source Source
	password, hasPassword := parsed.User.Password()
	// Over HTTP, a user name by itself is often a token.
	if parsed.User != nil && strings.HasPrefix(parsed.Scheme, "http") {
		source.Credentials = map[string][]byte{
			"username": []byte(parsed.User.Username()),
			"password": []byte(password),
		}
		parsed.User = nil
	} else if hasPassword {
		source.Credentials = map[string][]byte{"password": []byte(password)}
		parsed.User = url.User(parsed.User.Username())
	}
	source.URL = parsed.String()
	return source, nil
}

// repositoryAround returns the root of the repository that holds an existing path, or "".
func repositoryAround(path string) string {
	exists := func(parts ...string) bool {
		_, err := os.Stat(filepath.Join(parts...))
		return err == nil
	}
	for dir := path; exists(path); dir = filepath.Dir(dir) {
		bare := exists(dir, "HEAD") && exists(dir, "objects") && filepath.Base(dir) != git.GitDirName
		if bare || exists(dir, git.GitDirName) {
			return dir
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return ""
}

// current opens the repository of the working directory. Its root is "" if there is none.
func current() (root string, repository *git.Repository) {
	source, err := ParseSource(".", ".")
	if err != nil || source.Missing {
		return "", nil
	}
	// Callers handle nil.
	repository, _ = git.PlainOpenWithOptions(source.URL, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	return source.URL, repository
}

// Resolve returns the commit that a revision names in the current repository, if it does.
func Resolve(revision string) (hash string, ok bool) {
	_, repository := current()
	if repository == nil {
		return "", false
	}
	resolved, err := repository.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return "", false
	}
	return resolved.String(), true
}

// References returns, sorted, the names that follow a prefix such as refs/tags/ in
// the current repository.
func References(prefix string) (names []string) {
	_, repository := current()
	if repository == nil {
		return nil
	}
	if all, err := repository.References(); err == nil {
		// After an error, the names so far are returned.
		_ = all.ForEach(func(reference *plumbing.Reference) error {
			if name, ok := strings.CutPrefix(reference.Name().String(), prefix); ok {
				names = append(names, name)
			}
			return nil
		})
	}
	slices.Sort(names)
	return names
}

// PathInRepository returns dir's path from the root of the work tree that it is in.
func PathInRepository(dir string) (below string, ok bool) {
	dir, err := filepath.Abs(dir)
	for below = "."; err == nil; below, dir = path.Join(filepath.Base(dir), below), filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return below, true
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return "", false
}
