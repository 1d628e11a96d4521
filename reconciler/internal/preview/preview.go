// Package preview decides which branches of a Repository get a preview, and at which host.
// It runs a worker for each, and deletes the Channels of the others.
//
// What a worker does is the same as for production. Package target has the differences.
package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/report"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/reconciler/internal/target"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const defaultMax = 10

// Worker deploys one preview's commits.
type Worker interface {
	Run(ctx context.Context)
	// Ask hands it new requests.
	Ask(target.Requests)
	PreviewStatus() v1.PreviewStatus
}

// Set holds one Repository's previews. Any goroutine may call Workers and Statuses.
// Only one may call the rest.
type Set[W Worker] struct {
	Production *target.Target
	Status     *report.Status
	Cluster    *kube.Cluster
	View       *live.View
	Hosts      *Hosts
	NewWorker  func(*target.Target, target.Requests) W

	workers loop.Workers[string, W]
	// hosts holds the host of each branch that has a worker.
	hosts map[string]string
}

// Workers returns those that run, by branch.
func (s *Set[W]) Workers() map[string]W { return s.workers.All() }

// Statuses returns the previews' entries in the Repository's status.
func (s *Set[W]) Statuses() (statuses []v1.PreviewStatus) {
	workers := s.Workers()
	for _, branch := range slices.Sorted(maps.Keys(workers)) {
		statuses = append(statuses, workers[branch].PreviewStatus())
	}
	return statuses
}

// Resume starts on the branches that have a Channel, which serves even while git is away.
// It must be called first. The workers run until ctx ends.
func (s *Set[W]) Resume(ctx context.Context, asked target.Requests) {
	s.hosts = map[string]string{}
	known := map[string]string{}
	for _, channel := range s.View.State().Previews {
		if channel.Repository == s.Production.Key {
			known[channel.Preview.Branch] = ""
		}
	}
	s.apply(ctx, known, asked)
}

// Sync is called after each of production's fetches, with its source, which can be nil.
func (s *Set[W]) Sync(ctx context.Context, opened *source.Source, asked target.Requests) {
	var heads map[string]string
	if s.Production.Repository.Spec.Previews != nil {
		if opened == nil {
			return
		}
		branches, followed, err := opened.Branches()
		if err != nil {
			return // No branch must look deleted. The fetch has reported the cause.
		}
		heads = maps.Clone(branches)
		delete(heads, followed)
	}
	s.apply(ctx, heads, asked)
}

// Close returns once every worker has stopped. Their Channels serve on.
func (s *Set[W]) Close() {
	for branch := range s.hosts {
		s.stop(branch)
	}
}

// apply leaves a worker and a Channel for the branches that get a preview, and for no other.
func (s *Set[W]) apply(ctx context.Context, heads map[string]string, asked target.Requests) {
	hasWorker := func(branch string) bool { return s.hosts[branch] != "" }
	wanted, warning := chooseBranches(s.Production.Repository.Spec.Previews, heads, hasWorker)
	for _, branch := range wanted {
		// A preview does not poll. A new head is its request to fetch.
		requests := target.Requests{Sync: heads[branch], Retry: asked.Retry}
		if worker, ok := s.workers.Get(branch); ok {
			worker.Ask(requests)
		} else if host, err := s.Hosts.claim(s.Production, s.View.State(), branch); err != nil {
			warning = err.Error()
		} else {
			s.hosts[branch] = host
			worker = s.NewWorker(s.Production.ForPreview(branch, host), requests)
			s.workers.Start(ctx, branch, worker, worker.Run)
		}
	}
	for branch := range s.hosts {
		if !slices.Contains(wanted, branch) {
			s.stop(branch)
		}
	}
	s.Status.Warn("previews", warning)
	for name, channel := range s.View.State().Previews {
		if channel.Repository == s.Production.Key && !hasWorker(channel.Preview.Branch) {
			s.remove(ctx, name, s.Production.ForPreview(channel.Preview.Branch, channel.Preview.Host))
		}
	}
}

func (s *Set[W]) stop(branch string) {
	<-s.workers.Stop(branch)
	s.Hosts.claimed.Delete(s.hosts[branch])
	delete(s.hosts, branch)
}

// remove deletes a preview's Channel and cache. If that fails, the next fetch tries again.
func (s *Set[W]) remove(ctx context.Context, name string, t *target.Target) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	channel := &v1.Channel{ObjectMeta: metav1.ObjectMeta{Namespace: s.Cluster.Namespace, Name: name}}
	err := s.Cluster.Delete(ctx, channel)
	if err == nil {
		t.Log.Info("the preview has gone")
	}
	if err = cmp.Or(client.IgnoreNotFound(err), os.RemoveAll(t.CacheDir)); err != nil {
		t.Log.Warn("cannot remove a preview", "error", err)
	}
}

// chooseBranches returns those that get a preview. One that has one keeps it, however many come.
func chooseBranches(
	previews *v1.Previews, heads map[string]string, has func(branch string) bool,
) (chosen []string, warning string) {
	if previews == nil {
		return nil, ""
	}
	matches := target.Previewed(previews)
	var fresh []string
	for _, branch := range slices.Sorted(maps.Keys(heads)) {
		if matches(branch) && has(branch) {
			chosen = append(chosen, branch)
		} else if matches(branch) {
			fresh = append(fresh, branch)
		}
	}
	chosen = append(chosen, fresh...)
	if limit := int(cmp.Or(previews.Max, defaultMax)); len(chosen) > limit {
		return chosen[:limit], fmt.Sprintf("%d of the branches, such as %q, get no preview, as the "+
			"limit is %d; delete a branch, or raise previews.max", len(chosen)-limit, chosen[limit], limit)
	}
	return chosen, ""
}
