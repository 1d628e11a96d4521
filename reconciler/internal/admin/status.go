package admin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func (s server) statusOf(r *http.Request, repository *v1.Repository) api.RepositoryStatus {
	status := &repository.Status
	summary := api.RepositoryStatus{
		Object: api.Object{Namespace: repository.Namespace, Name: repository.Name},
		State:  v1.Pending, Live: status.Live, Latest: status.Latest, Problems: []v1.Problem{}, Warnings: []v1.Problem{},
	}
	// What was said of an earlier spec may no longer hold.
	if kube.ReadyAt(status.Conditions, repository.Generation) != nil {
		summary.State, summary.Canary = status.State, status.Canary
		summary.Problems, summary.Warnings = visible(r, status.Problems), visible(r, status.Warnings)
		for _, preview := range status.Previews {
			preview.Problems, preview.Warnings = visible(r, preview.Problems), visible(r, preview.Warnings)
			summary.Previews = append(summary.Previews, preview)
		}
	}
	return summary
}

func (s server) status(r *http.Request, _ wire.None) (api.Status, error) {
	found, err := s.repositories(r)
	status, failing := api.Status{Repositories: []api.RepositoryStatus{}}, s.failingFunctions(r.Context())
	backlogs := s.backlogs(r.Context())
	for i := range found {
		repository, key := s.statusOf(r, &found[i]), client.ObjectKeyFromObject(&found[i])
		repository.Warnings = append(repository.Warnings, visible(r, slices.Concat(failing[key], s.failingTriggers(r.Context(), key)))...)
		addFailedWork(&repository, backlogs[key.String()])
		delete(backlogs, key.String())
		status.Repositories = append(status.Repositories, repository)
	}
	if r.URL.Query().Get("repo") == "" {
		for _, backlog := range slices.Concat(slices.Collect(maps.Values(backlogs))...) {
			status.OtherFailed += backlog.Failed
		}
	}
	return status, err
}

// failingTriggers returns a warning for each live trigger whose events do not get through just now.
func (s server) failingTriggers(ctx context.Context, repository types.NamespacedName) (warnings []v1.Problem) {
	for _, channel := range s.View.State().Channels {
		if channel.Repository != repository || channel.Owned == nil {
			continue
		}
		for _, trigger := range channel.Owned.Triggers() {
			id, mirrored := release.ID(trigger), reflect.New(reflect.TypeOf(trigger).Elem()).Interface().(v1.Trigger)
			if channel.Owned.Index[id] == nil || s.Cluster.Cache.Get(ctx, client.ObjectKeyFromObject(trigger), mirrored) != nil {
				continue
			}
			if problem := mirrored.CommonStatus().Problem; problem != "" {
				warnings = append(warnings, v1.Problem{Message: kube.Shorten(fmt.Sprintf("%s %s: %s", id.Kind, id.Name, problem))})
			}
		}
	}
	return warnings
}

// failingFunctions returns, by Repository, a warning for each live function that cannot load just now.
func (s server) failingFunctions(ctx context.Context) map[types.NamespacedName][]v1.Problem {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	failures, _ := s.Pool.Failures(ctx) // The rest of the status does not need poolmgr.
	slices.SortFunc(failures, func(a, b protocol.LoadFailure) int { return strings.Compare(a.Function.Name, b.Function.Name) })
	state, warnings := s.View.State(), map[types.NamespacedName][]v1.Problem{}
	for _, failure := range failures {
		if _, group := state.Function(failure.Function); group != nil && group != state.Loose {
			channel := state.Channel(group.Channel)
			name, _, _ := strings.Cut(failure.Function.Name, "@")
			if channel.Preview != nil {
				name += " of the preview " + channel.Preview.Branch
			}
			message := fmt.Sprintf("function %s gets no new instance: %s", name, failure.Message)
			warnings[channel.Repository] = append(warnings[channel.Repository], v1.Problem{Message: kube.Shorten(message)})
		}
	}
	return warnings
}
