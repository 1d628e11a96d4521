package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Following says which ref a Source follows. Where no branch is configured, that depends
// on what it followed before, so the caller must store it and give it to the next Source.
type Following struct {
	// Ref is the full name of the ref that last gave a commit.
	Ref string
	// Head is the ref that HEAD named then. It is empty if a server did not say.
	Head string
}

// Past is what the caller remembers from earlier Sources.
type Past struct {
	Following
	// Moved says that the URL has changed since, so this may be another repository.
	Moved bool
	// Live is the commit that serves, and Previews the branches that have a preview.
	// If Following is empty, they tell which branch was followed.
	Live     string
	Previews []string
}

// Following returns what the Source follows. It is empty until Head has found a commit.
func (s *Source) Following() Following { return *cmp.Or(s.following.Load(), &Following{}) }

// PassedOver returns a warning if HEAD names another branch than the one that is followed.
func (s *Source) PassedOver() string {
	following := s.Following()
	if following.Head == "" || following.Head == following.Ref {
		return ""
	}
	if _, exists := s.Resolve(following.Head); !exists {
		return ""
	}
	return fmt.Sprintf("the source's HEAD names the %s, and gitfn stays on the %s, which came first; "+
		"set the Repository's branch, or --branch, to choose one",
		describe(following.Head), describe(following.Ref))
}

// earlier returns what was followed up to now.
func (s *Source) earlier(r refs) (Following, error) {
	if following := s.following.Load(); following != nil {
		return *following, nil
	}
	past := s.config.Past
	if past.Ref == "" {
		return Following{Ref: s.state.Followed}, nil
	}
	if past.Moved {
		if _, id, err := r.resolve(past.Ref); err != nil || id.IsZero() {
			return Following{}, err
		}
	}
	return past.Following, nil
}

// followWorkTree returns the ref to follow in a work tree that has head checked out.
func (s *Source) followWorkTree(r refs, before Following, head string) (string, error) {
	visiting := s.config.Previewed != nil && (head == headRef || s.isPreviewed(head))
	switch {
	case visiting && isBranch(before.Ref):
		return before.Ref, nil
	case visiting && before.Ref == "" && s.config.Past.Live != "":
		return s.branchOfLiveCommit(r)
	}
	return head, nil
}

// followShared returns what to follow in a repository that people push to, whose HEAD
// names a branch. A change of HEAD is followed. A push alone never changes the branch,
// though it can create the one that HEAD has named all along.
func (s *Source) followShared(before Following, head string) Following {
	// A server hides a HEAD that names no branch. But it cannot have named one that existed.
	mayBeUnchanged := before.Head == "" && !slices.Contains(s.besideNoHead, head)
	if isBranch(before.Ref) && (head == before.Head || mayBeUnchanged) {
		return Following{Ref: before.Ref, Head: head}
	}
	return Following{Ref: head, Head: head}
}

// followWithoutHead is followShared for a HEAD that names no branch, as when it says
// master and main was pushed.
func (s *Source) followWithoutHead(r refs, before Following, head string) (Following, error) {
	branches, err := r.branches()
	if err != nil {
		return Following{}, err
	}
	s.besideNoHead = branches
	next := Following{Ref: head}
	if isBranch(head) {
		next.Head = head
	}
	candidates := slices.Clone(branches)
	// A pattern that takes every name says nothing of which branch is production.
	if s.config.Previewed != nil && !s.config.Previewed("") {
		candidates = slices.DeleteFunc(candidates, s.isPreviewed)
	}
	switch {
	case isBranch(before.Ref):
		// Even if it was deleted: another that happens to be left must not be deployed.
		next.Ref = before.Ref
	case len(candidates) == 1:
		next.Ref = candidates[0]
	case len(candidates) > 1 && s.config.Past.Live != "":
		next.Ref, err = s.branchOfLiveCommit(r)
	}
	return next, err
}

// branchOfLiveCommit finds the followed branch when only the live commit is remembered.
// Where that leaves any doubt, it asks.
func (s *Source) branchOfLiveCommit(r refs) (string, error) {
	branches, err := r.branches()
	if err != nil {
		return "", err
	}
	live := hashPart(s.config.Past.Live)
	var at, ahead, previewedAt []string
	for _, branch := range branches {
		_, id, err := r.resolve(branch)
		switch {
		case err != nil:
			return "", err
		case slices.Contains(s.config.Past.Previews, strings.TrimPrefix(branch, branchPrefix)):
		case id.String() == live && s.isPreviewed(branch):
			previewedAt = append(previewedAt, branch)
		case id.String() == live:
			at = append(at, branch)
		case !s.isPreviewed(branch) && s.Descends(id.String(), live):
			ahead = append(ahead, branch)
		}
	}
	for _, found := range [][]string{at, ahead, previewedAt} {
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			break
		}
	}
	return "", fmt.Errorf("cannot tell which branch of %s the live commit came from; "+
		"set the Repository's branch, or --branch", s.address.name)
}

func (s *Source) isPreviewed(ref string) bool {
	return s.config.Previewed != nil && s.config.Previewed(strings.TrimPrefix(ref, branchPrefix))
}

func isBranch(ref string) bool { return strings.HasPrefix(ref, branchPrefix) }
