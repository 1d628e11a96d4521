package mirror

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// mirroredPerPass bounds a pass, because a loose Function serves only once its
// status names a version, and must not wait behind thousands of mirrored objects.
const mirroredPerPass = 256

// outcome is what an object's status should say.
type outcome struct {
	ready           metav1.ConditionStatus
	reason, message string
	// version is for Functions, and pin for triggers.
	version string
	pin     *v1.Pin
}

// reportReady makes one pass over every status.
func (m *Mirror) reportReady(ctx context.Context) error {
	state := m.view.State()
	progress := m.loose.Sync(ctx, state.Wanted)
	var writes []write
	mirrored := 0
	if m.writingSpecs.Load() {
		mirrored = mirroredPerPass
	}
	for _, kind := range live.Kinds() {
		objects, err := m.cluster.Cached(ctx, kind, "")
		if err != nil {
			return err
		}
		for _, object := range objects {
			var w write
			if owner := state.Owner(release.ID(object)); owner != nil && mirrored < mirroredPerPass {
				if w = m.setStatus(object, mirroredOutcome(state, owner, object)); w != nil {
					mirrored++ // Its own watch event brings the next pass.
				}
			} else if o, ok := m.looseOutcome(ctx, state, progress, object); ok {
				w = m.setStatus(object, o)
			}
			if w != nil {
				writes = append(writes, w)
			}
		}
	}
	m.dropPinTasks()
	return m.writeAll(ctx, writes)
}

func mirroredOutcome(state *live.State, owner *live.Channel, object client.Object) outcome {
	o := outcome{ready: metav1.ConditionTrue, reason: "Live"}
	// The Repository's status says more. But an orphan has none, and it may be in another tenant's namespace.
	if len(state.Grants.Check(owner.Owned.Index[release.ID(object)], owner.Repository.Namespace, state.System)) > 0 {
		o.reason, o.message = "NoLongerGranted", "it needs a grant that has been taken away, and still serves because its commit went live before that"
	}
	if _, ok := object.(*v1.Function); ok {
		o.version = owner.Live.Functions[client.ObjectKeyFromObject(object)].Version
	}
	if trigger, ok := owner.Owned.Index[release.ID(object)].(v1.Trigger); ok {
		for _, pin := range owner.Owned.Pins {
			if pin.Namespace == trigger.GetNamespace() && pin.Answers(trigger.Target()) {
				o.pin = &pin.Pin
			}
		}
	}
	return o
}

// looseOutcome returns false if the State has not judged this generation of the object.
func (m *Mirror) looseOutcome(ctx context.Context, state *live.State, progress map[types.NamespacedName]prepare.Progress, object client.Object) (outcome, bool) {
	verdict, ok := state.Verdicts[release.ID(object)]
	if !ok || verdict.Generation != object.GetGeneration() {
		return outcome{}, false
	}
	o := outcome{ready: metav1.ConditionTrue, reason: "Live"}
	switch object := object.(type) {
	case *v1.Function:
		// One whose route is taken still runs, for its other triggers.
		if p, wanted := progress[client.ObjectKeyFromObject(object)]; wanted {
			// It is Ready only once a request would get that version.
			serves := state.Loose.Functions[client.ObjectKeyFromObject(object)]
			if o = functionOutcome(object, p); p.Ready && (serves == nil || serves.Version != p.Version) {
				o.ready, o.reason, o.message = metav1.ConditionUnknown, "Pending", "switching to version "+p.Version
			}
		}
	case v1.Trigger:
		switch has := object.CommonStatus().Pin; {
		case !object.Target().Pinned():
			o = servingOutcome(state, object)
		case verdict.Problem == "":
			o = m.pinOutcome(ctx, state, object)
		case has != nil && has.Answers(object.Target()):
			o.pin = has // It stays put while its function is away.
		}
		if part := unstartedBy(object); part != "" && o.ready == metav1.ConditionTrue {
			o.ready, o.reason, o.message = metav1.ConditionUnknown, "Pending", "gitfn's "+part+" has not started it yet"
		}
	}
	if verdict.Problem != "" {
		o.ready, o.reason, o.message = metav1.ConditionFalse, "Invalid", verdict.Problem
	}
	return o, true
}

// unstartedBy names the part that has yet to try a loose trigger's spec, if any. Only it can tell whether events will come.
func unstartedBy(trigger v1.Trigger) string {
	if trigger.CommonStatus().Started != trigger.GetGeneration() {
		switch trigger.(type) {
		case *v1.KubernetesWatchTrigger:
			return "watcher"
		case *v1.MessageQueueTrigger:
			return "queue consumer"
		}
	}
	return ""
}

func functionOutcome(function *v1.Function, p prepare.Progress) outcome {
	serving := function.Status.Version
	switch {
	case p.Ready:
		return outcome{ready: metav1.ConditionTrue, reason: "Live", version: p.Version}
	case wire.IsRejection(p.Err):
		return outcome{ready: metav1.ConditionFalse, reason: "Rejected", message: "the function " + p.Err.Error(), version: serving}
	case p.Err != nil:
		return outcome{ready: metav1.ConditionUnknown, reason: "Pending", message: p.Err.Error(), version: serving}
	default:
		return outcome{ready: metav1.ConditionUnknown, reason: "Pending", message: "preparing version " + p.Version, version: serving}
	}
}

// servingOutcome says whether a loose trigger has something to call, and names what it lacks.
func servingOutcome(state *live.State, trigger v1.Trigger) outcome {
	ref, o := live.Resolved(trigger).Target(), outcome{ready: metav1.ConditionTrue, reason: "Live"}
	if len(state.Targets(state.Loose, trigger.GetNamespace(), ref)) == 0 {
		o.ready, o.reason = metav1.ConditionUnknown, "Pending"
	}
	absent := slices.DeleteFunc(ref.Names(), func(name string) bool {
		function, _ := state.Function(client.ObjectKey{Namespace: trigger.GetNamespace(), Name: name})
		return function != nil
	})
	if len(absent) > 0 {
		o.message = "Function " + strings.Join(absent, ", ") + " does not serve yet; see its status"
	}
	return o
}

// setStatus returns the write that gives an object an outcome, or nil if it has
// it. The write is a patch, since a trigger's worker owns the rest of its status.
func (m *Mirror) setStatus(object client.Object, o outcome) write {
	var status *v1.Status
	fields := map[string]any{}
	switch object := object.(type) {
	case *v1.Environment:
		status = &object.Status
	case *v1.Package:
		status = &object.Status
	case v1.Trigger:
		status = &object.CommonStatus().Status
		if has := object.CommonStatus().Pin; o.pin == nil && has != nil {
			fields["pin"] = nil
		} else if o.pin != nil && (has == nil || *has != *o.pin) {
			// A merge leaves the fields that it does not name.
			pin := map[string]any{"revision": nil, "commit": nil}
			encoded, _ := json.Marshal(o.pin) // Strings always encode,
			_ = json.Unmarshal(encoded, &pin) // and decode.
			fields["pin"] = pin
		}
		if problem := object.CommonStatus().Problem; problem != "" && o.ready == metav1.ConditionTrue {
			o.ready, o.reason, o.message = metav1.ConditionFalse, "Failing", problem
		}
	case *v1.Function:
		status = &object.Status.Status
		if object.Status.Version != o.version {
			fields["version"] = o.version
		}
	}
	status = status.DeepCopy()
	if !kube.SetReady(status, object.GetGeneration(), o.ready, o.reason, o.message) && len(fields) == 0 {
		return nil
	}
	fields["conditions"] = status.Conditions
	return func(ctx context.Context) (client.Object, error) {
		patch, err := json.Marshal(map[string]any{"status": fields})
		if err != nil {
			return nil, err
		}
		patched := object.DeepCopyObject().(client.Object)
		return patched, m.cluster.Status().Patch(ctx, patched, client.RawPatch(types.MergePatchType, patch))
	}
}
