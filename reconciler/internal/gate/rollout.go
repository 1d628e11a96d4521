package gate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/canary"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// countInterval is the time between looks at the routers' counts.
	countInterval = 250 * time.Millisecond
	// countTimeout is how long a canary keeps its traffic while they cannot be read.
	countTimeout = 30 * time.Second
	// progressInterval bounds the status writes of a step.
	progressInterval = 2 * time.Second
)

// rollOut gives the candidate the traffic in steps, and rejects it if it does worse than
// the live commit.
func (c *Candidate) rollOut(ctx context.Context) error {
	rollout := c.Target.Repository.Spec.Rollout
	if rollout == nil || c.Promoted || c.Channel.Serving().Name == "" || changesNothing(c.Plan) {
		return nil
	}
	c.Step("canary")
	c.HadTraffic = true
	steps := rollout.Steps
	if len(steps) == 0 {
		steps = []int32{10, 50}
	}
	baseline := canary.Counts{}
	for i, weight := range steps {
		if err := c.Channel.SetCanary(ctx, c.Specs, c.Release, weight); err != nil {
			return err
		}
		if err := c.Channel.Confirm(ctx); err != nil {
			return err
		}
		c.Target.Log.Info(fmt.Sprintf("%s canary: step %d of %d, with %d%% of the requests",
			api.ShortRevision(c.Release.Revision), i+1, len(steps), weight))
		step := v1.CanaryStatus{Weight: weight, Step: int32(i + 1), Steps: int32(len(steps))}
		if err := c.watchStep(ctx, step, baseline); err != nil {
			return err
		}
	}
	return nil
}

// watchStep returns once a step has passed or failed. baseline gathers the live commit's
// counts over all steps, since that commit gets ever fewer requests.
func (c *Candidate) watchStep(ctx context.Context, step v1.CanaryStatus, baseline canary.Counts) error {
	rollout, changed := c.Target.Repository.Spec.Rollout, changedAndRouted(c.Plan)
	current := c.Channel.Current()
	end, counted := time.Now().Add(rollout.Interval.Or(time.Minute)), time.Now()
	var reported time.Time
	for ; ctx.Err() == nil; loop.Sleep(ctx, countInterval) {
		routers, err := c.Routers.Counts(ctx, current.Name)
		if err != nil && time.Since(counted) > countTimeout {
			return fmt.Errorf("the canary was withdrawn, as the routers' counts cannot be read: %w", err)
		} else if err != nil {
			continue
		}
		if c.Channel.ChangedByHand() {
			return errors.New("the Channel was changed by hand during the canary")
		}
		counted = time.Now()
		live, tried := canary.Counts{}, canary.Counts{}
		live.Add(baseline)
		for _, counts := range routers {
			if counts.Sequence == current.Spec.Sequence {
				live.Add(counts.Live)
				tried.Add(counts.Canary)
			}
		}
		switch verdict := canary.Analyze(rollout, live, tried, changed); {
		case verdict.Failed != "":
			return c.failCanary(ctx, verdict, step.Weight)
		case verdict.Message == "" && !counted.Before(end):
			maps.Copy(baseline, live)
			return nil
		case time.Since(reported) >= progressInterval:
			reported = counted
			step.Message = "waiting for " + cmp.Or(verdict.Message, "the step's interval to pass")
			c.Status.SetCanary(new(step))
		}
	}
	return ctx.Err()
}

// failCanary takes the traffic back, marks the Release, and returns the rejection.
func (c *Candidate) failCanary(ctx context.Context, verdict canary.Verdict, weight int32) error {
	function := &v1.Function{}
	function.Namespace, function.Name, _ = strings.Cut(verdict.Failed, "/")
	failure := plan.ProblemAt(c.Specs, function,
		"the canary was rolled back at %d%%: %s; push a fix, or `gitfn retry`", weight, verdict.Message)
	if err := c.Channel.Withdraw(ctx, specs.FormatProblem(failure)); err != nil {
		return err
	}
	return cmp.Or(c.Channel.Confirm(ctx), problem.Reject(failure))
}

// changedAndRouted returns the functions with a new version that public requests can reach.
func changedAndRouted(p *plan.Plan) map[string]bool {
	before, changed, found := sets.New(p.Before.Versions...), map[string]bool{}, map[string]bool{}
	for i, function := range p.Content.Functions {
		changed[client.ObjectKeyFromObject(function).String()] = !before.Has(p.Content.Versions[i])
	}
	for _, trigger := range p.Content.HTTPTriggers {
		ref := trigger.Spec.FunctionRef
		if trigger.Spec.Visibility == v1.Internal || ref.Pinned() {
			continue
		}
		for _, name := range ref.Names() {
			key := trigger.Namespace + "/" + name
			if changed[key] && (ref.Weights == nil || ref.Weights[name] > 0) {
				found[key] = true
			}
		}
	}
	return found
}

// changesNothing is true of a commit that touches nothing of gitfn's, such as a README.
func changesNothing(p *plan.Plan) bool {
	before, errBefore := json.Marshal(p.Before)
	after, errAfter := json.Marshal(p.Content)
	return errBefore == nil && errAfter == nil && bytes.Equal(before, after)
}
