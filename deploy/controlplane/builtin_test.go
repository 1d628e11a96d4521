package controlplane_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestBuiltInKindsAreValidated(t *testing.T) {
	cluster := connect(t, start(t, t.TempDir()).Config())
	const mebibyte = 1 << 20
	one := map[string]string{"a": "1"}
	for name, tc := range map[string]struct {
		object client.Object
		// patch, if set, is what gets the refusal, if any.
		patch, refusal string
	}{
		"a full Secret": {
			object: &corev1.Secret{ObjectMeta: named("full"), Data: map[string][]byte{"a": make([]byte, mebibyte)}},
		},
		"an overfull Secret": {
			object: &corev1.Secret{
				ObjectMeta: named("a"), Data: map[string][]byte{"b": make([]byte, mebibyte)}, StringData: one,
			},
			refusal: "1048576",
		},
		"an overfull ConfigMap": {
			object: &corev1.ConfigMap{
				ObjectMeta: named("a"), BinaryData: map[string][]byte{"b": make([]byte, mebibyte)}, Data: one,
			},
			refusal: "1048576",
		},
		"a bad name": {
			object: &corev1.Secret{ObjectMeta: named("Not_a_name")}, refusal: "metadata.name",
		},
		"a dot in a namespace": {
			object: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a.b"}}, refusal: "metadata.name",
		},
		"a key that is a path": {
			object:  &corev1.Secret{ObjectMeta: named("a"), StringData: map[string]string{"../a": ""}},
			refusal: "data[../a]",
		},
		"a key given twice": {
			object:  &corev1.ConfigMap{ObjectMeta: named("a"), Data: one, BinaryData: map[string][]byte{"a": nil}},
			refusal: "binaryData",
		},
		"a Secret's new type": {&corev1.Secret{ObjectMeta: named("typed")}, `{"type": "other"}`, "immutable"},
		"a frozen Secret": {
			&corev1.Secret{ObjectMeta: named("frozen"), Immutable: new(true)},
			`{"stringData": {"a": "2"}}`, "immutable",
		},
		"a frozen ConfigMap": {
			&corev1.ConfigMap{ObjectMeta: named("frozen"), Immutable: new(true), Data: one},
			`{"data": {"a": "2"}}`, "immutable",
		},
		"thawing": {
			&corev1.ConfigMap{ObjectMeta: named("thaw"), Immutable: new(true)}, `{"immutable": false}`, "immutable",
		},
		"a label on a frozen Secret": {
			&corev1.Secret{ObjectMeta: named("label"), Immutable: new(true)},
			`{"metadata": {"labels": {"a": "b"}}}`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := cluster.Create(t.Context(), tc.object)
			if tc.patch != "" {
				must(t, err)
				err = cluster.Patch(t.Context(), tc.object, client.RawPatch(types.MergePatchType, []byte(tc.patch)))
			}
			wantInvalid(t, err, tc.refusal)
		})
	}
}

// wantInvalid wants no error if says is empty.
func wantInvalid(t *testing.T, err error, says string) {
	t.Helper()
	if says == "" {
		must(t, err)
	} else if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want a refusal that says %q", err, says)
	}
}

func TestALeaseIsUpdatedOnlyAtItsVersion(t *testing.T) {
	cluster := connect(t, start(t, t.TempDir()).Config())
	lease := &coordinationv1.Lease{ObjectMeta: named("a")}
	must(t, cluster.Create(t.Context(), lease))
	rival := lease.DeepCopy()
	lease.Spec.HolderIdentity = new("first")
	must(t, cluster.Update(t.Context(), lease))
	if err := cluster.Update(t.Context(), rival); !apierrors.IsConflict(err) {
		t.Errorf("a stale update gave %v, want a conflict", err)
	}
	rival.ResourceVersion = ""
	wantInvalid(t, cluster.Update(t.Context(), rival), "resourceVersion")
}

func TestTypedClientsSelectAndApplyOverProtobuf(t *testing.T) {
	ctx, config := t.Context(), start(t, t.TempDir()).Config()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
	core, err := coreclient.NewForConfig(config)
	must(t, err)
	secrets := core.Secrets("shop")
	events, err := secrets.Watch(ctx, metav1.ListOptions{LabelSelector: "team=b"})
	must(t, err)
	defer events.Stop()
	for _, apply := range []struct {
		manager string
		secret  *coreapply.SecretApplyConfiguration
	}{
		{"one", coreapply.Secret("a", "shop").WithType("token")},
		{
			"one", coreapply.Secret("b", "shop").WithLabels(map[string]string{"team": "b"}).
				WithData(map[string][]byte{"dropped": {1}}),
		},
		{"two", coreapply.Secret("b", "shop").WithData(map[string][]byte{"kept": []byte("2")})},
		{"one", coreapply.Secret("b", "shop").WithLabels(map[string]string{"team": "b"})},
	} {
		_, err := secrets.Apply(ctx, apply.secret, metav1.ApplyOptions{FieldManager: apply.manager})
		must(t, err)
	}
	if secret, ok := (<-events.ResultChan()).Object.(*corev1.Secret); !ok || secret.Name != "b" {
		t.Errorf("the watch began with %v, want b", secret)
	}
	for _, options := range []metav1.ListOptions{
		{LabelSelector: "team"}, {FieldSelector: "type=Opaque"}, {FieldSelector: "metadata.name=b"},
	} {
		list, err := core.Secrets("").List(ctx, options)
		must(t, err)
		if len(list.Items) != 1 || !cmp.Equal(list.Items[0].Data, map[string][]byte{"kept": []byte("2")}) {
			t.Errorf("%v selects %v", options, list.Items)
		}
	}
	if _, err := secrets.List(ctx, metav1.ListOptions{FieldSelector: "colour=red"}); !apierrors.IsBadRequest(err) {
		t.Errorf("an unknown field gave %v", err)
	}
}

func TestMetadataOnlyWatches(t *testing.T) {
	config := start(t, t.TempDir()).Config()
	cluster := connect(t, config)
	for resource, object := range map[string]client.Object{
		"secrets":   &corev1.Secret{ObjectMeta: named("a")},
		"functions": &v1.Function{ObjectMeta: named("a"), Spec: v1.FunctionSpec{Package: "a"}},
	} {
		kind, err := cluster.GroupVersionKindFor(object)
		must(t, err)
		objects := metadata.NewForConfigOrDie(config).Resource(kind.GroupVersion().WithResource(resource))
		events, err := objects.Watch(t.Context(), metav1.ListOptions{})
		must(t, err)
		must(t, cluster.Create(t.Context(), object))
		event := <-events.ResultChan()
		events.Stop()
		got, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok || event.Type != watch.Added || got.UID != object.GetUID() {
			t.Errorf("%s: got %+v", resource, event)
		}

		partial := &metav1.PartialObjectMetadata{}
		partial.SetGroupVersionKind(kind)
		must(t, cluster.Cache.Get(t.Context(), client.ObjectKeyFromObject(object), partial))
	}
}
