package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// deployment takes one commit through the steps from load to flip.
type deployment struct {
	*follower
	commit *source.Commit
	// approved lets the commit prune most functions, and promoted lets it skip its rollout.
	approved, promoted bool
	// retried says that somebody has asked for this commit again.
	retried bool
	noticed time.Time
	// sighting says for how long the source has named the commit.
	sighting *sighting
	// wentBackFrom is the commit that was live at first, if this one is its ancestor.
	wentBackFrom string
	// signedCommit is the commit as git stores it, once its signature has been checked.
	signedCommit []byte

	loaded *specs.Commit // Nil until the commit has been read.
	plan   *plan.Plan    // Nil if the commit has problems of its own.
	story  story
}

// outcome is how an attempt ended.
type outcome struct {
	state              v1.State
	problems, warnings []v1.Problem
}

// run deploys the commit, and again whenever its outcome may have changed, until ctx ends.
func (d *deployment) run(ctx context.Context) {
	defer d.abandon()
	d.changedSecrets.Store(&sync.Map{})
	defer d.changedSecrets.Store(nil)
	var backoff kube.Backoff
	for {
		o, err := d.attempt(ctx)
		if d.story.canary {
			// Even when gitfn stops: nobody would judge it. A failure here is mended by the next attempt.
			d.story.canary = false
			d.report.rolling(nil)
			ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
			err = cmp.Or(err, d.reopenChannel(ending))
			cancel()
		}
		if err == nil && o.state != v1.Live && o.state != v1.Pending {
			d.batch.Drop()
			err = d.setCandidate(ctx, nil)
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			o = outcome{state: v1.Pending, problems: []v1.Problem{{Message: err.Error()}}}
		}
		if d.loaded != nil {
			o.warnings = slices.Concat(d.loaded.Warnings, o.warnings)
		}
		d.tell(o)
		if d.preview == nil {
			d.metrics.syncs.WithLabelValues(d.key.Namespace, d.key.Name, string(o.state)).Inc()
		}
		d.report.end(o)

		if o.state == v1.Pending {
			d.stored = nil // Storage may have lost them.
			if !d.awaitRetry(ctx, backoff.Next(prepare.MaxBackoff)) {
				return
			}
			continue
		}
		if !d.awaitStale(ctx, o) {
			return
		}
		d.report.begin(d.commit.Revision)
		backoff, d.noticed = kube.Backoff{}, time.Now()
	}
}

// attempt returns an error, or the state Pending, for a failure that a retry can fix.
func (d *deployment) attempt(ctx context.Context) (outcome, error) {
	if err := d.reopenChannel(ctx); err != nil {
		return outcome{}, err
	}
	if err := d.saveFollowed(ctx); err != nil {
		return outcome{}, err
	}
	d.noteDirection(ctx)
	if err := ctx.Err(); err != nil {
		return outcome{}, err
	}
	d.tellNoticed()
	if err := d.awaitMeant(ctx); err != nil {
		return outcome{}, err
	}
	d.changedSecrets.Load().Clear()

	d.step("load")
	if problems, err := d.verify(ctx); len(problems) > 0 || err != nil {
		return outcome{state: v1.Rejected, problems: problems}, err
	}
	if err := d.load(ctx); err != nil {
		return outcome{}, err
	}
	if len(d.loaded.Problems) > 0 {
		return outcome{state: v1.Rejected, problems: d.loaded.Problems}, nil
	}

	d.step("validate")
	if problems := plan.Ungranted(d.loaded, d.Grants, d.key.Namespace, d.Cluster.Namespace); len(problems) > 0 {
		return outcome{state: v1.Rejected, problems: problems}, nil
	}
	state, err := d.awaitView(ctx)
	if err != nil {
		return outcome{}, err
	}
	if d.plan, err = d.makePlan(ctx, state); err != nil {
		return outcome{}, err
	}
	if len(d.plan.Problems) > 0 {
		return outcome{state: v1.Rejected, problems: d.plan.Problems}, nil
	}
	messages := func() []string { return messagesSince(d.source.Load(), d.commit, d.servingRevision()) }
	if why := plan.Hold(d.servingFunctions(state), len(d.loaded.Functions), messages); why != "" && !d.approved && d.preview == nil {
		return outcome{state: v1.Held, problems: []v1.Problem{{Message: why}}}, nil
	}
	if problems, err := d.dryRun(ctx, state); len(problems) > 0 || err != nil {
		return outcome{state: v1.Rejected, problems: problems}, err
	}

	return d.release(ctx)
}

// release takes a commit that is valid the rest of the way.
func (d *deployment) release(ctx context.Context) (outcome, error) {
	d.step("record")
	candidate, err := d.record(ctx)
	if wire.IsRejection(err) {
		return outcome{state: v1.Rejected, problems: []v1.Problem{{Message: err.Error()}}}, nil
	} else if err != nil {
		return outcome{}, err
	}

	if failure := d.earlierFailure(candidate); failure != "" {
		return outcome{state: v1.Rejected, problems: []v1.Problem{{Message: failure}}}, nil
	}

	d.step("prepare")
	if problems, err := d.decrypt(ctx); len(problems) > 0 || err != nil {
		return outcome{state: v1.Rejected, problems: problems}, err
	}
	results, err := d.batch.Run(ctx, d.plan.Jobs, d.story.attempt.Doing)
	if err != nil {
		return outcome{}, err
	}
	o := d.judge(results)
	if o.state != v1.Live {
		return o, nil
	}

	if !slices.Contains(d.channel.Spec.Serving, candidate) {
		for _, gate := range []func(context.Context, v1.ReleaseReference) ([]v1.Problem, error){d.runChecks, d.rollOut} {
			if o.problems, err = gate(ctx, candidate); len(o.problems) > 0 || err != nil {
				o.state = v1.Rejected
				return o, err
			}
		}
	}

	d.step("flip")
	if o.problems, err = d.flip(ctx, candidate); len(o.problems) > 0 {
		o.state, d.plan.Problems = v1.Rejected, o.problems
	}
	if err == nil && o.state == v1.Live && d.channel.Spec.WentBackFrom != "" {
		o.warnings = append(o.warnings, v1.Problem{Message: d.wentBack(d.channel.Spec.WentBackFrom)})
	}
	o.warnings = append(o.warnings, d.remarks(ctx)...)
	return o, err
}

func (d *deployment) load(ctx context.Context) error {
	if d.loaded != nil {
		return nil
	}
	if d.commit.Tree == nil {
		// The last read failed. If the head has moved on, the follower will start over with it.
		again, err := d.source.Load().Head(ctx)
		if err != nil {
			return err
		}
		if again.Revision != d.commit.Revision {
			d.fetchNow.Raise()
			return errors.New("the commit was replaced before it could be read")
		}
		d.commit = again
	}
	loaded, err := d.loader.Load(d.commit.Tree, d.loadOptions())
	if err != nil {
		d.distrustTree()
		return fmt.Errorf("cannot read the commit: %w", err)
	}
	d.loaded = loaded
	return nil
}

func (f *follower) loadOptions() specs.Options {
	spec := &f.repository.Spec
	return specs.Options{Path: spec.Path, Vars: spec.Vars, Namespace: f.key.Namespace, Host: spec.Host, Limits: f.Limits, RunsImages: !f.Grants.IsAll()}
}

// distrustTree makes the next attempt read the commit from a fresh copy of the source.
func (d *deployment) distrustTree() {
	d.source.Load().Invalidate()
	d.loaded, d.commit = nil, &source.Commit{Revision: d.commit.Revision, Message: d.commit.Message, Author: d.commit.Author}
}

// encodeRelease returns a commit's Release, or a rejection if that is too large to store.
func encodeRelease(channel, revision string, content *release.Content) (*v1.Release, error) {
	object, err := release.Encode(channel, revision, content)
	if err != nil {
		return nil, err
	}
	if size := len(object.Spec.Content); size > release.MaxBytes {
		return nil, wire.Reject("the specs compress to %d KiB, and the limit is %d KiB; move long values into ConfigMaps, or split the repository",
			size>>10, release.MaxBytes>>10)
	}
	return object, nil
}

// record writes the Release, names it as the candidate, and stores its archives.
func (d *deployment) record(ctx context.Context) (v1.ReleaseReference, error) {
	object, err := encodeRelease(d.channel.Name, d.commit.Revision, d.plan.Content)
	if err != nil {
		return v1.ReleaseReference{}, err
	}
	reference := v1.ReleaseReference{Name: object.Name, Revision: d.commit.Revision}
	object.Namespace, object.Spec.SignedCommit = d.Cluster.Namespace, d.signedCommit
	object.Spec.Subject, object.Spec.Author = subjectOf(d.commit), fmt.Sprintf("%.100s", d.commit.Author)
	kube.SetReady(&object.Status, 0, metav1.ConditionTrue, "Valid", "")
	d.collector.Keep(object.Name)
	if err := d.Cluster.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
		return reference, fmt.Errorf("record the release: %w", err)
	}
	// With nothing to prepare, the flip follows at once and is the only write.
	if len(d.plan.Jobs) > 0 && !slices.Contains(d.channel.Spec.Serving, reference) {
		if err := d.setCandidate(ctx, &reference); err != nil {
			return reference, err
		}
	}
	unknown := map[v1.Checksum]func(io.Writer) error{}
	for checksum, write := range d.plan.Archives {
		if !d.stored[checksum] {
			unknown[checksum] = write
		}
	}
	if err := d.preparer.Store(ctx, unknown); err != nil {
		if errors.Is(err, prepare.ErrUnreadable) && ctx.Err() == nil {
			d.distrustTree()
		}
		return reference, err
	}
	return reference, nil
}

// flip is the deployment. It returns the conflicts that arose since the plan, if any did.
func (d *deployment) flip(ctx context.Context, to v1.ReleaseReference) ([]v1.Problem, error) {
	if ancestry := d.ancestry(); !slices.Contains(d.channel.Spec.Serving, to) {
		conflicts, err := d.flipAlone(ctx, d.loaded, func(spec *v1.ChannelSpec) {
			flip(spec, to, time.Now())
			spec.Ancestry, spec.WentBackFrom = ancestry, d.wentBackFrom
		})
		if len(conflicts) > 0 || err != nil {
			return conflicts, err
		}
		d.story.flipped = true
		d.report.flipped()
		d.hooked.Store(nil) // The webhook of an earlier push must not vouch for a stale replica.
		d.step("confirm")
	} else if d.channel.Spec.Candidate != nil || d.channel.Spec.Ancestry != ancestry {
		if err := d.writeChannel(ctx, func(spec *v1.ChannelSpec) { spec.Candidate, spec.Ancestry = nil, ancestry }); err != nil {
			return nil, err
		}
	}
	d.report.serving(to.Revision)
	d.stored = make(map[v1.Checksum]bool, len(d.plan.Archives))
	for checksum := range d.plan.Archives {
		d.stored[checksum] = true
	}
	return nil, d.confirm(ctx)
}
