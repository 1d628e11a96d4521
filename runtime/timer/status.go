package timer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// report copies the record to the trigger's status, and leaves the conditions
// to the reconciler. An object that is not there yet gets its status when it comes.
func (w *worker) report(ctx context.Context, p plan) error {
	if w.handle.InPreview {
		return nil // It has no object.
	}
	// A merge patch keeps what it does not name, so each field is set or null.
	status := map[string]any{
		"lastRun": nil, "nextRun": metav1.NewTime(p.nextRun), "missedTicks": orNull(p.Missed),
	}
	if run := p.LastRun; run != nil {
		status["lastRun"] = map[string]any{
			"id": run.ID, "time": run.Time, "result": run.Result, "attempts": orNull(run.Attempts),
			"message": orNull(run.Message),
		}
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil || bytes.Equal(patch, w.reported) {
		return err
	}
	object := &v1.TimeTrigger{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.handle.Key.Namespace, Name: w.handle.Key.Name},
	}
	err = w.cluster.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
	if client.IgnoreNotFound(err) != nil {
		w.reported = nil // It may have gone through all the same.
		return fmt.Errorf("write its status: %w", err)
	}
	w.reported = patch
	return nil
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
