package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// apiTimeout bounds a write, and the wait for the view to show it.
const apiTimeout = 30 * time.Second

func ownerOf(channel *v1.Channel) types.NamespacedName {
	return types.NamespacedName{Namespace: channel.Spec.Repository.Namespace, Name: channel.Spec.Repository.Name}
}

// openChannel reads the Repository's Channel. If it has none, it adopts an
// orphan with the same source, or makes one.
func (f *follower) openChannel(ctx context.Context) error {
	spec := &f.repository.Spec
	identity := strings.Join([]string{source.Redact(spec.URL), spec.Branch, spec.Tag, spec.Path, spec.Vars}, "\n")
	owner := v1.ChannelOwner{
		Namespace: f.key.Namespace, Name: f.key.Name, Source: release.Name("source", []byte(identity)), DeletionPolicy: spec.DeletionPolicy,
	}
	if spec.Previews != nil && f.preview == nil {
		owner.PreviewDomain = cmp.Or(spec.Previews.Domain, v1.LocalDomain)
	}
	var channels v1.ChannelList
	if err := f.Cluster.List(ctx, &channels, client.InNamespace(f.Cluster.Namespace)); err != nil {
		return fmt.Errorf("list channels: %w", err)
	}
	f.channel = &v1.Channel{ObjectMeta: metav1.ObjectMeta{Namespace: f.Cluster.Namespace, Name: release.Name(f.key.Name, []byte(string(f.repository.UID)+branchOf(f.preview)))}}
	for i := range channels.Items {
		channel := &channels.Items[i]
		if branchOf(channel.Spec.Preview) != branchOf(f.preview) {
			continue
		}
		if ownerOf(channel) == f.key {
			f.channel = channel
			break
		}
		if was := channel.Spec.Repository; f.preview == nil && was.Namespace == owner.Namespace && was.Source == owner.Source {
			gone, err := f.isGone(ctx, ownerOf(channel))
			if gone && was.DeletionPolicy != v1.Orphan {
				// Its policy may have changed just before, and then the Channel is to be adopted.
				err = fmt.Errorf("the deletion of Repository %s, which has the same source, has not been dealt with yet", ownerOf(channel))
			}
			if err != nil {
				f.channel = nil
				return err
			}
			if gone {
				f.channel = channel
			}
		}
	}
	if f.channel.Spec.Repository == owner && reflect.DeepEqual(f.channel.Spec.Preview, f.preview) {
		return nil
	}
	return f.writeChannel(ctx, func(spec *v1.ChannelSpec) {
		if spec.Preview != nil {
			spec.Sequence++ // Its host may have changed.
			// Its next commit may never go live, and what has production's Secrets must not run until then.
			if spec.Preview.Secrets && !f.preview.Secrets {
				spec.Serving, spec.Since, spec.Candidate, spec.Replaced = nil, nil, nil, nil
			}
		}
		spec.Repository, spec.Preview = owner, f.preview.DeepCopy()
	})
}

// writeChannel changes the Channel at the resourceVersion that was planned from.
// After an error, it must be opened again.
func (f *follower) writeChannel(ctx context.Context, change func(*v1.ChannelSpec)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once sent, a write is seen through: whether it landed must not be in doubt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
	defer cancel()
	channel := f.channel
	f.channel = nil
	change(&channel.Spec)
	if len(channel.Spec.Serving) > 0 {
		kube.SetReady(&channel.Status, 0, metav1.ConditionTrue, "Serving", "")
	} else {
		kube.SetReady(&channel.Status, 0, metav1.ConditionFalse, "Empty", "no commit has gone live yet")
	}
	var err error
	if channel.ResourceVersion == "" {
		err = f.Cluster.Create(ctx, channel)
	} else {
		err = f.Cluster.Update(ctx, channel)
	}
	if err != nil {
		return fmt.Errorf("write channel %s: %w", channel.Name, err)
	}
	f.channel = channel
	return nil
}

// reopenChannel opens the Channel unless it is known. A canary that it finds has nobody to judge it, and is withdrawn.
func (f *follower) reopenChannel(ctx context.Context) error {
	if f.channel == nil {
		if err := f.openChannel(ctx); err != nil {
			return err
		}
	}
	if f.channel.Spec.CanaryWeight == 0 || f.channel.Spec.Candidate == nil {
		return nil
	}
	return f.writeChannel(ctx, func(spec *v1.ChannelSpec) { withdraw(spec, "", time.Now()) })
}

// setCandidate names the Release that is being prepared, or none.
func (f *follower) setCandidate(ctx context.Context, candidate *v1.ReleaseReference) error {
	if was := f.channel.Spec.Candidate; was == candidate || was != nil && candidate != nil && *was == *candidate {
		return nil
	}
	return f.writeChannel(ctx, func(spec *v1.ChannelSpec) { spec.Candidate = candidate })
}

// flipAlone makes a write that changes what serves, unless the commit's names or routes have gone to others.
func (f *follower) flipAlone(ctx context.Context, commit *specs.Commit, change func(*v1.ChannelSpec)) ([]v1.Problem, error) {
	if conflicts, err := f.flips.enter(ctx, f.View, f.channel.Name, commit); len(conflicts) > 0 || err != nil {
		return conflicts, err
	}
	defer f.flips.leave(f.channel.Name)
	if err := f.writeChannel(ctx, change); err != nil {
		return nil, err
	}
	_, err := f.awaitView(context.WithoutCancel(ctx))
	return nil, err
}

func (f *follower) servingRevision() string {
	if len(f.channel.Spec.Serving) == 0 {
		return ""
	}
	return f.channel.Spec.Serving[0].Revision
}

// awaitView returns a State that shows the Channel as last read or written, or
// shows that its Release cannot be read.
func (f *follower) awaitView(ctx context.Context) (*live.State, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	state, err := f.View.Await(ctx, func(state *live.State) bool {
		seen := state.Channel(f.channel.Name)
		return seen != nil && (seen.Err != nil || seen.Sequence >= f.channel.Spec.Sequence && seen.Repository == f.key)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		name := f.channel.Name
		f.channel = nil // It may have been deleted.
		return nil, fmt.Errorf("the API server's watch does not show channel %s", name)
	}
	return state, err
}

// confirm returns once the router serves the Channel as last read or written.
func (f *follower) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if err := f.Router.AwaitSequence(ctx, f.channel.Name, f.channel.Spec.Sequence); err != nil {
		return fmt.Errorf("the router has not confirmed the commit: %w", err)
	}
	return nil
}

// contentOf returns a Release's content, which is empty if the Release is gone or damaged.
func (r *reconciler) contentOf(ctx context.Context, name string) (*release.Content, error) {
	var object v1.Release
	if err := r.Cluster.Get(ctx, r.Cluster.Key(name), &object); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read release: %w", err)
	}
	if content, err := release.Decode(&object); err == nil {
		return content, nil
	}
	return &release.Content{}, nil
}
