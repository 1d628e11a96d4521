package trigger

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
)

// reportInterval bounds the rate of status writes. It is also how soon an object
// that the mirror makes late, or makes again, gets its problem.
const reportInterval = time.Second

// Report says why events do not get through just now, or with "" that they do. It never blocks.
func (h *Handle[T]) Report(problem string) {
	problem = kube.Shorten(problem)
	if before := h.problem.Swap(&problem); before == nil || *before != problem {
		h.reported.Raise()
	}
}

// Started says that the worker has tried to start, and has Reported how that went. covers tells
// which specs that try stands for. A loose trigger is not Ready until then. It never blocks.
func (h *Handle[T]) Started(covers func(T) bool) {
	h.covers.Store(&covers)
	h.reported.Raise()
}

// publish keeps the status equal to what the worker has said, until ctx ends.
func (h *Handle[T]) publish(ctx context.Context, cluster *kube.Cluster) {
	for {
		select {
		case <-h.reported:
		case <-ctx.Done():
			return
		}
		// Load in this order. The worker stores the problem first, so this never pairs a new
		// start with an old problem.
		covers, problem := h.covers.Load(), h.problem.Load()
		if problem == nil {
			continue
		}
		wrote, err := h.writeStatus(ctx, cluster, *problem, covers)
		again := *problem != "" || client.IgnoreNotFound(err) != nil
		if again {
			h.reported.Raise()
		}
		if again || wrote {
			loop.Sleep(ctx, reportInterval)
		}
	}
}

func (h *Handle[T]) writeStatus(
	ctx context.Context, cluster *kube.Cluster, problem string, covers *func(T) bool,
) (wrote bool, _ error) {
	trigger, live := h.Trigger()
	if !live {
		return false, nil
	}
	object := trigger.DeepCopyObject().(T)
	if err := cluster.Cache.Get(ctx, h.Key, object); err != nil {
		return false, err
	}
	has := object.CommonStatus()
	started := has.Started
	// The trigger of a commit has no UID.
	if covers != nil && (*covers)(trigger) && trigger.GetUID() == object.GetUID() {
		started = trigger.GetGeneration()
	}
	if has.Problem == problem && has.Started == started {
		return false, nil
	}
	status := map[string]any{"problem": problem, "started": started}
	encoded, _ := json.Marshal(map[string]any{"status": status}) // These always encode.
	patch := client.RawPatch(types.MergePatchType, encoded)
	return true, cluster.Status().Patch(ctx, object.DeepCopyObject().(T), patch)
}
