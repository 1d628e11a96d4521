package pool

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestLoadGetsVariablesAndFiles(t *testing.T) {
	inRig(t, func(w *rig) {
		content := []byte(`{"MODE":"Z2l0"}`)
		checksum := v1.ChecksumOf(content)
		if err := w.storage.Put(w.Context(), protocol.ArchiveKey(checksum), bytes.NewReader(content)); err != nil {
			w.Fatal(err)
		}
		w.cluster.set(inputs.Secret, "tls", "key", "\x00\xff")
		w.cluster.set(inputs.ConfigMap, "outside", "a", "b")
		w.cluster.set(inputs.ConfigMap, "committed", "MODE", "edited by hand")
		f := w.fn("hello-1", env("PLAIN", "1"), func(f *fn) {
			spec := &f.object.Spec
			spec.Secrets, spec.ConfigMaps = []string{"tls"}, []string{"committed", "outside"}
			spec.EnvFrom = []v1.EnvFromSource{{ConfigMapRef: &v1.DataReference{Name: "committed"}}}
			spec.Committed = map[string]v1.Checksum{"committed": checksum}
		})
		w.flip(f)
		w.call(f, 0)
		load := w.backend.of(f.Version)[0].loadedWith()
		want := []any{
			map[string]string{"PLAIN": "1", "MODE": "git"},
			map[string]map[string][]byte{"tls": {"key": {0, 0xff}}},
			map[string]map[string][]byte{"committed": {"MODE": []byte("git")}, "outside": {"a": []byte("b")}},
		}
		if diff := cmp.Diff(want, []any{load.Env, load.Secrets, load.ConfigMaps}); diff != "" {
			w.Errorf("load (-want +got):\n%s", diff)
		}

		w.cluster.set(inputs.ConfigMap, "committed", "MODE", "edited again")
		w.cluster.set(inputs.ConfigMap, "tls", "same name", "other kind")
		w.cluster.set(inputs.Secret, "tls", "key", "\x00\xff")
		w.pass(time.Second)
		w.expectLoads(1)
		w.cluster.set(inputs.ConfigMap, "outside", "a", "c")
		w.pass(time.Second)
		w.expectLoads(2)
		w.expect(f.Version, 1)
	})
}

func TestColdStartDoesNotReadAKnownSecretAgain(t *testing.T) {
	inRig(t, func(w *rig) {
		w.cluster.set(inputs.Secret, "db", "VALUE", "one")
		f := w.fn("hello-1", envFromDB)
		w.push(f)
		w.pass(time.Hour)
		w.call(f, 0)
		w.pass(time.Hour)
		w.cluster.set(inputs.Secret, "db", "VALUE", "two")
		w.pass(time.Hour)
		if reads := w.cluster.readCount(); reads != 1 {
			w.Errorf("%d reads, want 1", reads)
		}
		if got := w.call(f, 0); got != "two" {
			w.Errorf("the function sees %q", got)
		}
	})
}

func TestMissingSecretIsNoRejection(t *testing.T) {
	for _, use := range []option{envFromDB, func(f *fn) { f.object.Spec.Secrets = []string{"db"} }} {
		inRig(t, func(w *rig) {
			f := w.fn("hello-1", use)
			_, err := w.prepare(w.Context(), f, "")
			expectError(w, err, false, "Secret default/db does not exist", "gitfn secret set db")
			w.cluster.set(inputs.Secret, "db", "VALUE", "one")
			w.mustPrepare(f, "")
		})
	}
}

func TestRotationUnderTrafficFailsNoRequest(t *testing.T) {
	inRig(t, func(w *rig) {
		w.cluster.set(inputs.Secret, "db", "VALUE", "one")
		f := w.fn("hello-1", envFromDB, perInstance(1), instances(0, 4), env("LOAD", "1s"))
		w.flip(f)
		defer w.traffic(6)()
		w.pass(5 * time.Second)
		w.cluster.set(inputs.Secret, "db", "VALUE", "two")
		for range 100 {
			w.pass(100 * time.Millisecond)
			if ready := len(w.router.ready(f.Version)); ready != 4 {
				w.Fatalf("%d instances serve during the rotation, want 4 throughout", ready)
			}
		}
		for _, i := range w.backend.of(f.Version) {
			expectText(w, i.loadedWith().Env["VALUE"], "two")
		}
		w.expectLoads(8)
	})
}

func TestChangeDuringAReadOrALoadIsNotLost(t *testing.T) {
	for _, after := range []time.Duration{500 * time.Millisecond, 1500 * time.Millisecond} {
		inRig(t, func(w *rig) {
			w.cluster.readTime = time.Second
			w.cluster.set(inputs.Secret, "db", "VALUE", "one")
			f := w.fn("hello-1", envFromDB, instances(1, 1), env("LOAD", "1s"))
			w.flip(f)
			w.pass(after)
			w.cluster.set(inputs.Secret, "db", "VALUE", "two")
			w.pass(10 * time.Second)
			if got := w.call(f, 0); got != "two" {
				w.Errorf("after a change at %v the function sees %q", after, got)
			}
		})
	}
}

func TestOldInstancesServeOnIfRotationFails(t *testing.T) {
	for want, pairs := range map[string][]string{
		"***":                              {"VALUE", "two", "FAIL", "bad password"},
		"Secret default/db does not exist": nil,
	} {
		inRig(t, func(w *rig) {
			w.cluster.set(inputs.Secret, "db", "VALUE", "one")
			f := w.fn("hello-1", envFromDB, instances(2, 2))
			w.push(f)
			w.cluster.set(inputs.Secret, "db", pairs...)
			w.pass(10 * time.Minute)
			w.expect(f.Version, 2)
			if got := w.call(f, 0); got != "one" {
				w.Errorf("the function sees %q", got)
			}
			expectText(w, w.terminal.String(), "level=WARN", "the old ones serve on", want)
			if attempts := strings.Count(readLog(w, w.pool, f), want); attempts < 20 || attempts > 35 {
				w.Errorf("%d attempts in ten minutes, want about two a minute", attempts)
			}

			w.cluster.set(inputs.Secret, "db", "VALUE", "three")
			w.pass(time.Second)
			if got := w.call(f, 0); got != "three" {
				w.Errorf("after the repair the function sees %q", got)
			}
		})
	}
}
