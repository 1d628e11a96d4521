package sops

import (
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/sopstest"
)

func TestAnothersSecretIsNeitherTrustedNorOverwritten(t *testing.T) {
	key := sopstest.NewKey(t)
	commit, err := new(specs.Loader).Load(fstest.MapFS{"a.yaml": {Data: []byte(key.Encrypt(secret) + "---\n" + function)}, "a.js": {}}, specs.Options{})
	if err != nil {
		t.Fatal(err)
	}
	ring := NewKeyring("keys", map[string][]byte{"a.agekey": []byte(key.File)})
	opened, err := ring.Open(commit.Secrets[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, labels := range []map[string]string{nil, {v1.DecryptedLabel: "system"}} {
		other := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: opened.Stored, Labels: labels},
			Immutable:  new(true), Data: map[string][]byte{"password": []byte("theirs")},
		}
		cluster := &kube.Cluster{Client: fake.NewClientBuilder().WithObjects(other).Build(), Namespace: "system"}
		if err := ring.Store(t.Context(), cluster, opened); !wire.IsRejection(err) {
			t.Errorf("with the labels %v, got %v", labels, err)
		}
		if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(other), other); err != nil || string(other.Data["password"]) != "theirs" {
			t.Errorf("it now holds %q: %v", other.Data, err)
		}
	}
}
