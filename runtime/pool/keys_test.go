package pool

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestRoutesKeysFollowTheirSecret(t *testing.T) {
	inRig(t, func(w *rig) {
		var sent atomic.Pointer[protocol.RouteSecrets]
		go w.pool.WatchKeys(w.Context(), func(secrets protocol.RouteSecrets) { sent.Store(&secrets) }) //nolint:errcheck // It ends with the test.
		expect := func(key string, reads int) {
			w.Helper()
			synctest.Wait()
			all := *sent.Load()
			got := all["default/keys"]
			if len(all) != 1 || string(got.Data["ada"]) != key || (got.Problem != "") != (key == "") || w.cluster.readCount() != reads {
				w.Errorf("got %q after %d reads, want the key %q after %d", all, w.cluster.readCount(), key, reads)
			}
		}
		trigger := &v1.HTTPTrigger{}
		trigger.Namespace, trigger.Spec.Auth = "default", &v1.Auth{APIKey: &v1.APIKey{SecretRef: v1.SecretReference{Name: "keys"}}}
		w.edit(func(channel *live.Channel) { channel.Live = &live.Group{HTTPTriggers: []*v1.HTTPTrigger{trigger}} })
		expect("", 1)

		// A cluster's other Secrets change all day, and must cost the API server nothing.
		w.cluster.set(inputs.Secret, "other", "ada", "no route's")
		expect("", 1)
		w.cluster.set(inputs.Secret, "keys", "ada", "one")
		expect("one", 2)
		w.cluster.set(inputs.Secret, "keys")
		expect("", 3)
	})
}
