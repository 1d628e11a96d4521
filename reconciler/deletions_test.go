package reconciler

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"gitfn.dev/gitfn/reconciler/internal/deletion"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// awaitFate returns once the Channel of a deleted Repository has been dealt with, and checks how.
func (in *installation) awaitFate(namespace string, want v1.DeletionPolicy) {
	in.Helper()
	var channel *v1.Channel
	poll.Until(in.T, "the deletion of "+namespace+" is dealt with", func() bool {
		channel = in.channel(namespace)
		return channel == nil || channel.Spec.Repository.Deleted
	})
	if (channel != nil) != (want == v1.Orphan) {
		in.Errorf("%s has the policy %s, and its Channel is %v", namespace, want, channel)
	}
}

func TestLastDeletionPolicyHoldsThoughTheReconcilerIsAway(t *testing.T) {
	in := install(t, admitAll)
	last := map[string]v1.DeletionPolicy{"kept": v1.Orphan, "dropped": v1.Delete}
	for _, namespace := range []string{"kept", "dropped", "unknown"} {
		in.follow(namespace, harness.Environment("node"))
		in.await(namespace, v1.Live, "")
	}
	in.edit("dropped", `{"spec": {"deletionPolicy": "Orphan"}}`)
	poll.Until(t, "the Channel has the policy", func() bool { return in.channel("dropped").Spec.Repository.DeletionPolicy == v1.Orphan })

	in.stop()
	for namespace, policy := range last {
		in.edit(namespace, `{"spec": {"deletionPolicy": "`+string(policy)+`"}}`)
		in.must(in.Delete(t.Context(), mainOf(namespace)))
	}
	in.start()
	for namespace, policy := range last {
		in.awaitFate(namespace, policy)
	}

	// If the events cannot be replayed, nothing is stopped.
	in.stop()
	in.must(in.Delete(t.Context(), mainOf("unknown")))
	var lease coordinationv1.Lease
	in.must(in.Get(t.Context(), in.cluster.Key(deletion.PositionLease), &lease))
	in.must(in.Delete(t.Context(), &lease))
	in.start()
	in.awaitFate("unknown", v1.Orphan)
}
