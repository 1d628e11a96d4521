// Package gate holds the tests that a commit must pass after it is built and loaded, and
// before the flip. A gate may call the commit's functions.
//
// To add one, write a method like runChecks in a file of its own, and list it in Pass.
// A test that needs no running code belongs in package evaluate, so that `gitfn diff` has it too.
// But that also runs on the live commit, so a test that depends on the time belongs here.
package gate

import (
	"context"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/reconciler/internal/channel"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/report"
	"gitfn.dev/gitfn/reconciler/internal/target"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Routers is all the routers that take traffic.
type Routers interface {
	// Counts returns those of each, for a Channel.
	Counts(ctx context.Context, channel string) ([]protocol.Counts, error)
	// Any returns the client for calls that any of them can take.
	Any() protocol.Router
}

// Candidate is a commit that is ready to serve, with all that a gate may use.
type Candidate struct {
	Release v1.ReleaseReference
	Specs   *specs.Commit
	Plan    *plan.Plan
	// Promoted says that somebody has asked to skip the rollout.
	Promoted bool

	Target  *target.Target
	Cluster *kube.Cluster
	Routers Routers
	Channel *channel.Writer
	Status  *report.Status
	// Step names a gate in the journal. A gate calls it if it has anything to do.
	Step func(name string)

	// HadTraffic is set once the commit may have had some as a canary.
	HadTraffic bool
}

// Pass runs the gates in order, up to the first that returns an error. A rejection, as from
// problem.Reject, refuses the commit. After any other error, all gates run again later.
func (c *Candidate) Pass(ctx context.Context) error {
	gates := []func(context.Context) error{
		c.runChecks,
		c.rollOut, // It sends real traffic, so it comes last.
	}
	for _, gate := range gates {
		if err := gate(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close must be called after Pass, and after the flip if there is one. It withdraws a canary
// that is left, even when ctx has ended, because nobody would watch it.
func (c *Candidate) Close(ctx context.Context) error {
	if !c.HadTraffic {
		return nil
	}
	c.Status.SetCanary(nil)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	return c.Channel.Open(ctx)
}
