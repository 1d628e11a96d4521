package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/mirror"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestNothingIsRecordedThatGrantsOrAdmissionRefuse(t *testing.T) {
	missing := "absent"
	in := install(t, func(object client.Object, _ bool) error {
		switch namespace := object.GetNamespace(); {
		case namespace == missing:
			return apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, namespace)
		case namespace == "full":
			return apierrors.NewForbidden(schema.GroupResource{}, object.GetName(), errors.New("exceeded quota: objects"))
		case object.GetName() == "python":
			return apierrors.NewForbidden(schema.GroupResource{}, "python", errors.New("policy denied request: no snakes"))
		}
		return nil
	})
	node := harness.Environment("node")
	in.add("local", t.TempDir())
	in.follow("greedy", harness.Environment("node", "podSpec: {hostPID: true}"))
	in.follow("full", node)
	in.follow("absent", node)
	repo := in.follow("policed", node+harness.Environment("python"))
	in.await("local", v1.Unreachable, "only for `gitfn up`")
	in.await("greedy", v1.Rejected, "app.yaml:7: podSpec.hostPID is not granted")
	in.await("full", v1.Pending, "exceeded quota")
	in.await("absent", v1.Pending, "the namespace absent does not exist")
	in.await("policed", v1.Rejected, "app.yaml:8: the cluster refuses Environment python")
	var releases v1.ReleaseList
	var environments v1.EnvironmentList
	if err := errors.Join(in.List(t.Context(), &releases), in.List(t.Context(), &environments)); err != nil || len(releases.Items)+len(environments.Items) > 0 {
		t.Errorf("%d Releases and %d Environments were written: %v", len(releases.Items), len(environments.Items), err)
	}

	in.mu.Lock()
	missing = ""
	in.mu.Unlock()
	in.await("absent", v1.Live, "")

	repo.Write("app.yaml", harness.Environment("go")+harness.Environment("binary"))
	in.await("policed", v1.Live, repo.CommitAndPush("Comply"))
	repo.Write("app.yaml", harness.Environment("go")+harness.Environment("binary", "poolSize: 1"))
	in.await("policed", v1.Live, repo.CommitAndPush("Change one"))
	in.mu.Lock()
	defer in.mu.Unlock()
	tried := slices.DeleteFunc(slices.Clone(in.dryRuns), func(name string) bool { return name != "go" && name != "binary" })
	if slices.Sort(tried); !slices.Equal(slices.Compact(tried[:2]), []string{"binary"}) || slices.Index(tried, "go") != len(tried)-1 {
		t.Errorf("want dry runs of changed objects only, got %v", tried)
	}
}

func TestFailingMirrorHoldsUpOnlyItsOwnRepository(t *testing.T) {
	in := install(t, func(object client.Object, dryRun bool) error {
		if object.GetNamespace() == "broken" && !dryRun {
			return apierrors.NewServiceUnavailable("a webhook is down")
		}
		return nil
	})
	for _, namespace := range []string{"broken", "sound"} {
		in.follow(namespace, harness.Environment("node"))
		in.await(namespace, v1.Live, "")
	}
	// Run keeps its own Mirror to itself.
	m := mirror.New(in.cluster, in.view, in.config.Storage, slog.New(slog.DiscardHandler))
	t.Cleanup(loop.Background(t.Context(), func(ctx context.Context) { _ = m.Run(ctx) }))
	channels := map[string]string{}
	for name, channel := range in.view.State().Channels {
		channels[channel.Repository.Namespace] = name
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	err := m.Await(ctx, channels["sound"], 1)
	cancel()
	if err != nil || m.Await(ctx, channels["broken"], 1) == nil {
		t.Errorf("want only the sound Repository mirrored: %v", err)
	}
}

func TestStatusSaysWhatServesOnWithoutItsGrant(t *testing.T) {
	in := install(t, admitAll, func(config *Config) { config.Grants = grants.Grants{{Namespace: "shop", Privileged: true}} })
	repo := in.follow("shop", harness.Environment("node", "podSpec: {hostPID: true}"))
	in.await("shop", v1.Live, "")
	in.edit("shop", `{"spec": {"suspend": true}}`) // So that no commit is judged anew.
	in.stop()
	in.config.Grants = nil
	in.start()
	in.await("shop", v1.Suspended, "still serves with what follows")
	in.await("shop", v1.Suspended, "app.yaml: Environment shop/node: podSpec.hostPID is not granted")
	poll.Until(t, "the object says so too", func() bool {
		var environment v1.Environment
		err := in.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: "node"}, &environment)
		return err == nil && len(environment.Status.Conditions) > 0 && environment.Status.Conditions[0].Reason == "NoLongerGranted"
	})

	repo.Write("app.yaml", harness.Environment("node"))
	in.edit("shop", `{"spec": {"suspend": false}}`)
	in.await("shop", v1.Live, repo.CommitAndPush("Do without"))
	repository := mainOf("shop")
	if in.must(in.Get(t.Context(), client.ObjectKeyFromObject(repository), repository)); len(repository.Status.Warnings) > 0 {
		t.Errorf("the warnings stay: %v", repository.Status.Warnings)
	}
}
