// Package source reads commits from a git repository, with no git binary and
// no checkout.
//
// A local repository is read in place. A remote one is fetched into a cache,
// at a fixed depth. Every object is checked against its hash as it is read, so
// damage is an error and never looks like other content or a deleted file.
package source

import (
	"context"
	"errors"
	"io/fs"
	"reflect"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

// ErrEmpty is the cause when a source has no commit yet.
var ErrEmpty = errors.New("the repository is empty")

// Config says where a Source is and what to follow in it.
type Config struct {
	// URL is an http, https, ssh, scp-like, git or file URL, or a local path.
	URL string
	// Branch or Tag is what to follow. Default: the source's HEAD.
	Branch, Tag string
	// Worktree follows the working files of a local repository.
	Worktree bool
	// Previewed, if set, names branches that a work tree can check out without taking HEAD's follower along.
	// Nor does a detached HEAD then, as during a rebase of one.
	Previewed func(branch string) bool
	// Past keeps a Source with no Branch or Tag on the branch that was followed before.
	Past Past
	// Credentials is as in Access, and so is Proxy.
	Credentials, Proxy map[string][]byte
	// OnlyCredentials leaves alone the SSH keys, agent, settings and credential helpers of the
	// user who runs gitfn.
	OnlyCredentials bool
	// CacheDir is a folder for this Source alone. It is made when it is needed.
	CacheDir string
}

// Commit is one state of a Source.
type Commit struct {
	// Revision is the full hash. For working files that differ from HEAD, a "+"
	// and 12 hex digits of their content follow.
	Revision string
	Message  string
	// Author is the name of the commit's author.
	Author string
	// Tree is an fs.ReadDirFS, fs.ReadFileFS and fs.ReadLinkFS that follows no
	// link. Its entries are specs.Identified. It is safe for concurrent use,
	// and outlasts later calls of Head for as long as its objects do.
	Tree fs.FS
}

// Object returns the commit as git stores it, with its signature. It is nil for uncommitted edits.
func (c *Commit) Object() ([]byte, error) {
	files, ok := c.Tree.(*tree)
	if !ok || !plumbing.IsHash(c.Revision) || plumbing.NewHash(c.Revision).IsZero() {
		return nil, nil
	}
	_, raw, err := files.store.read(plumbing.NewHash(c.Revision))
	return raw, err
}

// Source is a git repository. It is safe for concurrent use.
type Source struct {
	config  Config
	address address
	// badURL is why address is of no use.
	badURL error
	store  *store
	remote atomic.Pointer[remote]
	// refs is what the remote last advertised.
	refs    atomic.Pointer[advertised]
	invalid atomic.Bool
	// followed is the full name of the ref that Head last looked for.
	followed atomic.Pointer[string]
	// following is from the last Head that found its ref.
	following atomic.Pointer[Following]

	// earlierTurn is held during Fetch, and guards deepened: the commit whose long history is at hand.
	earlierTurn chan struct{}
	deepened    plumbing.Hash

	// turn is held during Head, and guards what follows it. Unlike a mutex, it
	// can be waited for with a context.
	turn     chan struct{}
	state    *state
	worktree *worktree
	last     *Commit
	// besideNoHead holds the branches that there were when HEAD last named none.
	besideNoHead []string
}

// New returns a Source. It does no I/O: Head reports whatever is wrong.
func New(config Config) *Source {
	s := &Source{
		config: config, store: newStore(), turn: make(chan struct{}, 1), earlierTurn: make(chan struct{}, 1),
	}
	s.address, s.badURL = parseAddress(config.URL)
	if s.badURL == nil && !s.Local() {
		s.SetAccess(Access{Credentials: config.Credentials, Proxy: config.Proxy})
		s.store.use([]string{s.cachedObjects(), s.earlierObjects()})
	}
	return s
}

// SetAccess replaces the credentials and the proxy, from the next fetch on. Commits stay readable.
func (s *Source) SetAccess(access Access) {
	before := s.remote.Load()
	if s.badURL != nil || s.Local() || before != nil && reflect.DeepEqual(before.Access, access) {
		return
	}
	if s.remote.Store(newRemote(s.address, access, s.config.OnlyCredentials)); before != nil {
		before.closeIdle()
	}
}

// Local says whether the repository is read in place.
func (s *Source) Local() bool { return s.address.scheme == "file" }

// Head returns the commit to deploy, after a fetch if the source is remote.
// Its errors are for users, and hold no credential.
func (s *Source) Head(ctx context.Context) (*Commit, error) {
	if err := s.checkConfig(); err != nil {
		return nil, err
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.state == nil {
		s.state = readState(s.config)
	}
	if s.invalid.Swap(false) {
		s.last, s.worktree = nil, nil
		if err := s.state.distrust(); err != nil {
			return nil, err
		}
		if !s.Local() {
			if err := s.dropEarlier(0); err != nil {
				return nil, err
			}
		}
	}
	if s.Local() {
		return s.localHead(ctx)
	}
	return s.remoteHead(ctx)
}

func (s *Source) checkConfig() error {
	c := s.config
	switch {
	case s.badURL != nil:
		return s.badURL
	case s.store.closed.Load():
		return errClosed
	case c.Branch != "" && c.Tag != "":
		return errors.New("both a branch and a tag are set; set one of them")
	case c.Worktree && !s.Local():
		return errors.New("a remote repository has no working files to follow; clone it, or turn worktree off")
	case c.Worktree && c.Branch+c.Tag != "":
		return errors.New("worktree follows whatever is checked out; set no branch or tag with it")
	case c.CacheDir == "" && (c.Worktree || !s.Local()):
		return errors.New("the source has no cache folder")
	}
	return nil
}

// load returns the commit that id names, through any annotated tags.
func (s *Source) load(id plumbing.Hash) (*Commit, error) {
	if s.last != nil && s.last.Revision == id.String() {
		return s.last, nil
	}
	commit, err := s.read(id)
	if err == nil {
		s.last = commit
	}
	return commit, err
}

func (s *Source) read(id plumbing.Hash) (*Commit, error) {
	commit, err := s.store.peel(id)
	if err != nil {
		return nil, err
	}
	if _, err := s.store.folder(commit.TreeHash); err != nil {
		return nil, err
	}
	return s.commitOf(commit), nil
}

func (s *Source) commitOf(c *gitobject.Commit) *Commit {
	return &Commit{
		Revision: c.Hash.String(), Message: c.Message, Author: c.Author.Name, Tree: &tree{s.store, c.TreeHash},
	}
}

// Invalidate is for a caller that could not read a Commit's tree. The next Head
// trusts nothing that was cached, and clones a remote source again.
func (s *Source) Invalidate() {
	s.invalid.Store(true)
	s.store.forget()
}

// Close frees the Source's memory and connections. Its trees are then unreadable.
func (s *Source) Close() {
	s.store.closed.Store(true)
	s.store.forget()
	if remote := s.remote.Load(); remote != nil {
		remote.closeIdle()
	}
}
