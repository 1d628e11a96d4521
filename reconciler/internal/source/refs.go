package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

const (
	headRef      = "HEAD"
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// refs is a repository's branches and tags.
type refs interface {
	// resolve follows symbolic refs, and returns the last name and its hash.
	// The hash is zero if there is no such ref.
	resolve(name string) (string, plumbing.Hash, error)
	// branches returns full names, sorted.
	branches() ([]string, error)
}

// choose returns the hash that the followed ref holds. shared says that the
// repository is one that people push to, whose HEAD nobody may have set.
func (s *Source) choose(r refs, shared bool) (plumbing.Hash, error) {
	name := s.configuredRef()
	if !validRef(name) {
		return plumbing.ZeroHash, fmt.Errorf("%s is not a valid name; correct it", describe(name))
	}
	target, id, err := r.resolve(name)
	if err != nil {
		return id, err
	}
	before, err := s.earlier(r)
	if err != nil {
		return id, err
	}

	next := Following{Ref: target, Head: target}
	switch {
	case name != headRef:
	case !shared:
		next.Ref, err = s.followWorkTree(r, before, target)
		next.Head = next.Ref
	case id.IsZero():
		next, err = s.followWithoutHead(r, before, target)
	default:
		next = s.followShared(before, target)
	}
	s.followed.Store(&next.Ref)
	if err == nil && next.Ref != target {
		_, id, err = r.resolve(next.Ref)
	}
	if err != nil {
		return plumbing.ZeroHash, err
	}
	if id.IsZero() {
		return id, s.missing(r, next.Ref, before)
	}
	s.following.Store(&next)
	return id, nil
}

// followedRef returns the full name of what Head follows, as far as that is known.
func (s *Source) followedRef() string {
	if name := s.followed.Load(); name != nil {
		return *name
	}
	return s.configuredRef()
}

func (s *Source) configuredRef() string {
	if s.config.Tag != "" {
		return tagPrefix + s.config.Tag
	} else if s.config.Branch != "" {
		return branchPrefix + s.config.Branch
	}
	return headRef
}

// Branches returns the hash of each branch, by its short name, and the branch that Head follows, if it
// follows one. That one may be missing.
// A remote's are those that the last Head to reach it saw; with none, Branches fails.
func (s *Source) Branches() (hashes map[string]string, followed string, err error) {
	r := s.refsAtHand()
	if r == nil {
		return nil, "", errors.New("the source has not been reached")
	}
	names, err := r.branches()
	if err != nil {
		return nil, "", err
	}
	hashes = make(map[string]string, len(names))
	for _, name := range names {
		_, id, err := r.resolve(name)
		if err != nil {
			return nil, "", err
		}
		if !id.IsZero() {
			hashes[strings.TrimPrefix(name, branchPrefix)] = id.String()
		}
	}
	name := s.followedRef()
	if name == headRef {
		if name, _, err = r.resolve(name); err != nil {
			return nil, "", err
		}
	}
	if followed, ok := strings.CutPrefix(name, branchPrefix); ok {
		return hashes, followed, nil
	}
	return hashes, "", nil
}

func (s *Source) missing(r refs, name string, before Following) error {
	branches, err := r.branches()
	if err != nil {
		return err
	}
	if len(branches) == 0 && before.Ref == "" {
		if name == headRef {
			return fmt.Errorf("%w: %s has no commit yet; push one", ErrEmpty, s.address.name)
		}
		return fmt.Errorf("%w: %s has no commit yet; push one to %s", ErrEmpty, s.address.name, describe(name))
	}
	fix := "push it"
	if len(branches) > 0 && !strings.HasPrefix(name, tagPrefix) {
		some := branches[:min(len(branches), 5)]
		fix += ", or set the branch to another, such as " + strings.ReplaceAll(strings.Join(some, ", "), branchPrefix, "")
	}
	return fmt.Errorf("%s has no %s; %s", s.address.name, describe(name), fix)
}

func describe(ref string) string {
	if tag, ok := strings.CutPrefix(ref, tagPrefix); ok {
		return fmt.Sprintf("tag %q", tag)
	}
	if ref == headRef {
		return "default branch"
	}
	return fmt.Sprintf("branch %q", strings.TrimPrefix(ref, branchPrefix))
}

// validRef also keeps a name from leading out of a local repository.
func validRef(name string) bool {
	return name == headRef ||
		strings.HasPrefix(name, "refs/") && plumbing.ReferenceName(name).Validate() == nil
}
