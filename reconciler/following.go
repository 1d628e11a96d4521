package reconciler

import (
	"context"

	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/source"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// recall takes from the Channel what the source must know before its first fetch.
func (f *follower) recall() {
	select {
	case <-f.recalled:
		return
	default:
	}
	f.past.Live = f.servingRevision()
	if followed := f.channel.Spec.Followed; followed != nil {
		f.past.Following = source.Following{Ref: followed.Ref, Head: followed.Head}
		f.past.Moved = followed.Source != f.sourceDigest()
	}
	for _, channel := range f.View.State().Previews {
		if channel.Repository == f.key {
			f.past.Previews = append(f.past.Previews, channel.Preview.Branch)
		}
	}
	close(f.recalled)
}

// following returns what the source follows. It is empty until a fetch has found a commit.
func (f *follower) following() source.Following {
	if opened := f.source.Load(); opened != nil {
		return opened.Following()
	}
	return source.Following{}
}

// saveFollowed writes the followed ref to the Channel, if it has changed. It decides
// what goes to production, so it must not be lost with the git cache.
func (f *follower) saveFollowed(ctx context.Context) error {
	following := f.following()
	if following.Ref == "" || f.preview != nil {
		return nil
	}
	if err := f.reopenChannel(ctx); err != nil {
		return err
	}
	followed := v1.FollowedRef{Ref: following.Ref, Head: following.Head, Source: f.sourceDigest()}
	if saved := f.channel.Spec.Followed; saved != nil && *saved == followed {
		return nil
	}
	return f.writeChannel(ctx, func(spec *v1.ChannelSpec) { spec.Followed = &followed })
}

func (f *follower) sourceDigest() string {
	return release.Name("url", []byte(source.Redact(f.repository.Spec.URL)))
}
