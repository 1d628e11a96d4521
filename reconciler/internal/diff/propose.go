package diff

import (
	"context"
	"io"
	"os"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/reconciler/internal/upload"
	"gitfn.dev/gitfn/specs"
)

// Propose is the client's half of a diff. It reads a commit of the clone at root, or with no
// hash its working files, just as a reconciler would. send uploads the files that were read.
// Specs that have problems of their own are not sent: they could hold a Secret in plain text.
func Propose(
	ctx context.Context, root, hash string, basis api.DiffBasis, send func(io.Reader) (api.Diff, error),
) (api.Diff, error) {
	cache, err := os.MkdirTemp("", "gitfn-diff")
	if err != nil {
		return api.Diff{}, err
	}
	defer os.RemoveAll(cache)
	clone := source.New(source.Config{URL: root, Worktree: hash == "", CacheDir: cache})
	defer clone.Close()
	var commit *source.Commit
	if hash == "" {
		commit, err = clone.Head(ctx)
	} else {
		commit, err = clone.Fetch(ctx, hash)
	}
	if err != nil {
		return api.Diff{}, err
	}
	read := upload.Record(commit.Tree)
	loaded, err := new(specs.Loader).Load(read, basis.Options)
	if err != nil {
		return api.Diff{}, err
	}
	if diff := api.NewDiff(basis.Live, commit.Revision); len(loaded.Problems) > 0 {
		diff.Problems, diff.Warnings = loaded.Problems, append(diff.Warnings, loaded.Warnings...)
		return diff, nil
	}
	about, err := describe(clone, commit, basis.Live)
	if err != nil {
		return api.Diff{}, err
	}
	if hash == "" {
		about.Object = nil // Working files are yet to be committed, and signed.
	}
	body, w := io.Pipe()
	defer body.Close()
	go func() { w.CloseWithError(read.Write(w, about)) }()
	return send(body)
}
