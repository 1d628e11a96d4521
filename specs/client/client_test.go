package client_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"gitfn.dev/gitfn/specs/client"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
)

func connect(t *testing.T) *client.Client {
	config := apiserver.Config(t)
	config.ContentType = runtime.ContentTypeProtobuf // As programs that use Kubernetes' own kinds often set.
	c, err := client.New(config)
	must(t, err)
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFunctionsLife(t *testing.T) {
	ctx, c := t.Context(), connect(t)
	functions := c.Functions("shop")
	events, err := c.Functions("").Watch(ctx, metav1.ListOptions{})
	must(t, err)
	defer events.Stop()
	wantEvent := func(kind watch.EventType, pkg, version string) {
		t.Helper()
		event := <-events.ResultChan()
		got, ok := event.Object.(*v1.Function)
		if !ok || event.Type != kind || got.Spec.Package != pkg || got.Status.Version != version {
			t.Fatalf("got %+v, want %s with package %q and version %q", event, kind, pkg, version)
		}
	}

	created, err := functions.Create(ctx,
		&v1.Function{ObjectMeta: metav1.ObjectMeta{Name: "hello"}, Spec: v1.FunctionSpec{Package: "a"}},
		metav1.CreateOptions{})
	must(t, err)
	wantEvent(watch.Added, "a", "")

	created.Spec.Package = "b"
	updated, err := functions.Update(ctx, created, metav1.UpdateOptions{})
	must(t, err)
	wantEvent(watch.Modified, "b", "")
	if _, err := functions.Update(ctx, created, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a stale update gave %v, want a conflict", err)
	}

	updated.Status.Version = "one"
	_, err = functions.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	must(t, err)
	wantEvent(watch.Modified, "b", "one")

	_, err = functions.Patch(ctx, "hello", types.MergePatchType,
		[]byte(`{"spec": {"package": "c"}}`), metav1.PatchOptions{})
	must(t, err)
	wantEvent(watch.Modified, "c", "one")

	must(t, functions.Delete(ctx, "hello", metav1.DeleteOptions{}))
	wantEvent(watch.Deleted, "c", "one")
	if _, err := functions.Get(ctx, "hello", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("after the delete, got %v", err)
	}
}

func TestEveryKind(t *testing.T) {
	c := connect(t)
	name, target := metav1.ObjectMeta{Name: "a"}, v1.FunctionReference{Name: "a"}
	node := v1.Runtime{Language: v1.Node}
	roundTrip(t, c.Repositories, &v1.Repository{ObjectMeta: name, Spec: v1.RepositorySpec{URL: "/srv/shop.git"}})
	roundTrip(t, c.Environments, &v1.Environment{ObjectMeta: name, Spec: v1.EnvironmentSpec{Runtime: node}})
	roundTrip(t, c.Packages, &v1.Package{
		ObjectMeta: name,
		Spec:       v1.PackageSpec{Environment: "a", Source: &v1.Archive{Literal: []byte("a")}},
	})
	roundTrip(t, c.Functions, &v1.Function{ObjectMeta: name, Spec: v1.FunctionSpec{Package: "a"}})
	roundTrip(t, c.HTTPTriggers, &v1.HTTPTrigger{
		ObjectMeta: name,
		Spec:       v1.HTTPTriggerSpec{FunctionRef: target, Path: "/"},
	})
	roundTrip(t, c.TimeTriggers, &v1.TimeTrigger{
		ObjectMeta: name,
		Spec:       v1.TimeTriggerSpec{FunctionRef: target, Cron: "@daily"},
	})
	roundTrip(t, c.KubernetesWatchTriggers, &v1.KubernetesWatchTrigger{
		ObjectMeta: name,
		Spec:       v1.KubernetesWatchTriggerSpec{FunctionRef: target, Kind: "Pod"},
	})
	roundTrip(t, c.MessageQueueTriggers, &v1.MessageQueueTrigger{
		ObjectMeta: name,
		Spec:       v1.MessageQueueTriggerSpec{FunctionRef: target, Topic: "a"},
	})
	roundTrip(t, c.FunctionVersions, &v1.FunctionVersion{
		ObjectMeta: name,
		Spec:       v1.FunctionVersionSpec{Runtime: node},
	})
	roundTrip(t, c.Releases, &v1.Release{ObjectMeta: name, Spec: v1.ReleaseSpec{Content: []byte("a")}})
	roundTrip(t, c.Channels, &v1.Channel{ObjectMeta: name})
}

func roundTrip[T, L any](t *testing.T, in func(namespace string) client.Resource[T, L], object *T) {
	t.Helper()
	_, err := in("shop").Create(t.Context(), object, metav1.CreateOptions{})
	must(t, err)
	_, err = in("shop").Get(t.Context(), "a", metav1.GetOptions{})
	must(t, err)
	for namespace, want := range map[string]int{"shop": 1, "": 1, "default": 0} {
		list, err := in(namespace).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		if got := meta.LenList(any(list).(runtime.Object)); got != want {
			t.Errorf("%T in %q has %d items, want %d", list, namespace, got, want)
		}
	}
}
