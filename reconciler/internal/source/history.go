package source

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

// maxHistory is the most commits that a walk through history looks at.
const maxHistory = 1000

var (
	errNoCommit = errors.New("the followed ref does not lead to a commit; point it at one")
	hashPattern = regexp.MustCompile(`^([0-9a-f]{4,40})(\+[0-9a-f]*)?$`)
)

// Resolve returns the commit that a hash, short or full, a branch or a tag
// names. It fetches nothing: a remote's refs are those that Head last saw.
func (s *Source) Resolve(rev string) (hash string, ok bool) {
	r := s.refsAtHand()
	prefix := hashPart(rev)
	// As in git, a name goes before a short hash, and a tag before a branch.
	if r != nil && !plumbing.IsHash(prefix) {
		for _, name := range []string{rev, tagPrefix + rev, branchPrefix + rev} {
			if !validRef(name) {
				continue
			}
			if _, id, err := r.resolve(name); err == nil && !id.IsZero() {
				if !s.Local() {
					return id.String(), true
				}
				return s.onlyCommit([]plumbing.Hash{id})
			}
		}
	}
	if prefix == "" {
		return "", false
	}
	return s.onlyCommit(s.store.startingWith(prefix))
}

// refsAtHand returns nil if there are none. It also points the store at a local
// repository that Head has not opened yet.
func (s *Source) refsAtHand() refs {
	if s.Local() {
		if repo, err := s.openLocal(); err == nil {
			return repo
		}
	} else if r := s.refs.Load(); r != nil {
		return r
	}
	return nil
}

// onlyCommit returns the commit that ids lead to, if there is exactly one.
func (s *Source) onlyCommit(ids []plumbing.Hash) (hash string, ok bool) {
	for _, id := range ids {
		if commit, err := s.store.peel(id); err == nil {
			if ok && hash != commit.Hash.String() {
				return "", false
			}
			hash, ok = commit.Hash.String(), true
		}
	}
	return hash, ok
}

// Descends says whether commit is ancestor or descends from it, as far as the
// nearest 1,000 commits at hand show. Both are full hashes.
func (s *Source) Descends(commit, ancestor string) bool {
	for id := range s.lineage(commit) {
		if id.String() == hashPart(ancestor) {
			return true
		}
	}
	return false
}

// MessagesSince returns the messages of the commits that commit has and ancestor
// lacks. It returns none unless the one descends from the other.
func (s *Source) MessagesSince(commit, ancestor string) (messages []string) {
	if !s.Descends(commit, ancestor) {
		return nil
	}
	old := slices.Collect(s.lineage(ancestor))
	for id := range s.lineage(commit, old...) {
		if added, err := s.store.peel(id); err == nil {
			messages = append(messages, added.Message)
		}
	}
	return messages
}

// lineage yields a commit and its ancestors, nearest first. It goes around those of except.
func (s *Source) lineage(commit string, except ...plumbing.Hash) iter.Seq[plumbing.Hash] {
	return func(yield func(plumbing.Hash) bool) {
		if commit = hashPart(commit); !plumbing.IsHash(commit) {
			return
		}
		s.refsAtHand()
		seen := map[plumbing.Hash]bool{}
		for _, id := range except {
			seen[id] = true
		}
		for queue := []plumbing.Hash{plumbing.NewHash(commit)}; len(queue) > 0 && len(seen) <= len(except)+maxHistory; queue = queue[1:] {
			if id := queue[0]; !seen[id] {
				if seen[id] = true; !yield(id) {
					return
				}
				// History ends at a commit that cannot be read.
				parents, _ := s.store.parentsOf(id)
				queue = append(queue, parents...)
			}
		}
	}
}

// hashPart returns the commit's hash in a revision, or "" if rev is no revision.
func hashPart(rev string) string {
	if match := hashPattern.FindStringSubmatch(strings.ToLower(rev)); match != nil {
		return match[1]
	}
	return ""
}

func (s *store) parentsOf(id plumbing.Hash) ([]plumbing.Hash, error) {
	return s.parents.get(id, func() ([]plumbing.Hash, error) {
		commit, err := s.peel(id)
		if err != nil {
			return nil, err
		}
		return commit.ParentHashes, nil
	})
}

// peel returns the commit that id is, or that it tags.
func (s *store) peel(id plumbing.Hash) (*gitobject.Commit, error) {
	for {
		encoded, err := s.commitOrTag(id)
		if err != nil {
			return nil, err
		}
		if encoded.Type() == plumbing.CommitObject {
			var commit gitobject.Commit
			if err := commit.Decode(encoded); err != nil {
				return nil, damaged(id, err)
			}
			return &commit, nil
		}
		var tag gitobject.Tag
		if err := tag.Decode(encoded); err != nil {
			return nil, damaged(id, err)
		}
		id = tag.Target
	}
}

func (s *store) commitOrTag(id plumbing.Hash) (*plumbing.MemoryObject, error) {
	o, err := s.open(id)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	if o.kind != plumbing.CommitObject && o.kind != plumbing.TagObject {
		return nil, fmt.Errorf("%s is a %s: %w", id, o.kind, errNoCommit)
	} else if o.size > maxReadBytes {
		return nil, damaged(id, errTooLarge)
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(o.kind)
	_, err = io.Copy(encoded, o)
	return encoded, err
}

// startingWith returns the readable objects whose hash starts with prefix.
func (s *store) startingWith(prefix string) []plumbing.Hash {
	if plumbing.IsHash(prefix) {
		return []plumbing.Hash{plumbing.NewHash(prefix)}
	}
	_ = s.rescan()
	dirs, packs := s.known()
	var ids []plumbing.Hash
	for _, p := range packs {
		ids = append(ids, p.startingWith(plumbing.NewHash(prefix[:2])[0])...)
	}
	for _, dir := range dirs {
		files, _ := os.ReadDir(filepath.Join(dir, prefix[:2]))
		for _, file := range files {
			ids = append(ids, plumbing.NewHash(prefix[:2]+file.Name()))
		}
	}
	return slices.DeleteFunc(ids, func(id plumbing.Hash) bool {
		return !strings.HasPrefix(id.String(), prefix)
	})
}
