package source

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// ErrUnknown is the cause when a source has no such revision.
var ErrUnknown = errors.New("the source has no such revision")

// Fetch returns the commit that a hash, the start of one, or a tag names, and fetches it if it
// is not at hand.
// If the source has no such commit, the error is ErrUnknown. A branch is no revision, as it moves.
//
// A short hash is looked for among the refs, and 1,000 commits back from the
// followed one. So is a full hash, if the server gives nothing by hash alone.
func (s *Source) Fetch(ctx context.Context, revision string) (*Commit, error) {
	if err := s.checkConfig(); err != nil {
		return nil, err
	}
	if s.Local() {
		repo, err := s.openLocal()
		if err != nil {
			return nil, err
		}
		return s.atHand(repo, revision)
	}
	select {
	case s.earlierTurn <- struct{}{}:
		defer func() { <-s.earlierTurn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if commit, err := s.atHand(s.refsAtHand(), revision); err == nil {
		return commit, nil
	}
	commit, err := s.fetchEarlier(ctx, revision, true)
	if errors.Is(err, errNotByHash) {
		return s.fetchEarlier(ctx, revision, false)
	}
	return commit, err
}

// History yields a revision's commit and then its ancestors, nearest first, and fetches them if need be.
func (s *Source) History(ctx context.Context, revision string) iter.Seq2[*Commit, error] {
	return func(yield func(*Commit, error) bool) {
		for id := range s.lineage(revision) {
			// For a short hash, one fetch brings the whole history, and not this commit alone.
			commit, err := s.Fetch(ctx, id.String()[:32])
			if !errors.Is(err, ErrUnknown) && !yield(commit, cmp.Or(err, ctx.Err())) {
				return
			}
		}
	}
}

// errNotByHash marks a request by hash alone that failed, where history may still have the commit.
var errNotByHash = errors.New("the server did not give the commit by its hash")

func (s *Source) fetchEarlier(ctx context.Context, revision string, byHash bool) (*Commit, error) {
	session, err := s.remote.Load().connect(ctx)
	if err != nil {
		return nil, err
	}
	defer session.close()
	if commit, err := s.atHand(session.refs, revision); err == nil {
		return commit, nil
	}

	prefix, commits := hashPart(revision), 1
	want := tagged(session.refs, revision)
	if want.IsZero() && prefix != "" {
		want = session.refs.startingWith(prefix)
	}
	byHash = byHash && want.IsZero() && plumbing.IsHash(prefix) &&
		session.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant)
	if byHash {
		want = plumbing.NewHash(prefix)
	} else if want.IsZero() && prefix != "" {
		commits = maxHistory
		if _, want, _ = session.refs.resolve(s.followedRef()); want == s.deepened {
			return nil, ErrUnknown
		}
	}
	if want.IsZero() {
		return nil, ErrUnknown
	}

	// With nothing at hand named, the pack is complete in itself, and outlasts the others.
	pack, _, err := session.request(want, commits, "", nil)
	if err == nil {
		_, err = receivePack(session.ctx, pack, filepath.Join(s.earlierObjects(), "pack"))
	}
	if err != nil && byHash && session.ctx.Err() == nil {
		return nil, errNotByHash
	} else if err != nil {
		return nil, session.explain(err)
	}
	if commits > 1 {
		s.deepened = want
	}
	return s.atHand(session.refs, revision)
}

// atHand is Fetch without a download. r may be nil.
func (s *Source) atHand(r refs, revision string) (*Commit, error) {
	var ids []plumbing.Hash
	if id := tagged(r, revision); !id.IsZero() {
		ids = append(ids, id)
	} else if prefix := hashPart(revision); prefix != "" {
		ids = s.store.startingWith(prefix)
	}
	hash, ok := s.onlyCommit(ids)
	if !ok {
		return nil, ErrUnknown
	}
	return s.read(plumbing.NewHash(hash))
}

// tagged returns what a tag of that name holds, or zero. No tag can stand in for a full hash.
func tagged(r refs, name string) plumbing.Hash {
	if r == nil || plumbing.IsHash(name) || !validRef(tagPrefix+name) {
		return plumbing.ZeroHash
	}
	_, id, _ := r.resolve(tagPrefix + name)
	return id
}

// earlierObjects holds what Fetch has downloaded.
func (s *Source) earlierObjects() string { return filepath.Join(s.config.CacheDir, "earlier") }

// dropEarlier deletes what Fetch has downloaded, unless it is at work or that is under limit bytes.
func (s *Source) dropEarlier(limit int64) error {
	select {
	case s.earlierTurn <- struct{}{}:
		defer func() { <-s.earlierTurn }()
	default:
		return nil
	}
	files, _ := os.ReadDir(filepath.Join(s.earlierObjects(), "pack"))
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			limit -= info.Size()
		}
	}
	if limit >= 0 {
		return nil
	}
	s.deepened = plumbing.ZeroHash
	return cacheError(os.RemoveAll(s.earlierObjects()))
}
