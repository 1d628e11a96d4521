package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/bulk"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// DryRun asks the API server whether it would take the objects that a commit
// changes. What admission refuses is a rejection. Any other error can clear by itself.
func (m *Mirror) DryRun(ctx context.Context, commit *specs.Commit, channel *live.Channel) error {
	objects := commit.All()
	answers := make([]error, len(objects))
	var group errgroup.Group
	group.SetLimit(bulk.Writers)
	for i, object := range objects {
		if isChanged(channel.Owned.Whole(), object) {
			group.Go(func() error {
				answers[i] = retry.RetryOnConflict(retry.DefaultRetry, func() error {
					return m.dryRun(ctx, channel.Repository.Name, object)
				})
				return nil
			})
		}
	}
	_ = group.Wait() // The errors are in answers.

	var problems []v1.Problem
	var failure error
	for i, err := range answers {
		id := release.ID(objects[i])
		switch {
		case err == nil:
		case isRefusal(err):
			problems = append(problems, plan.ProblemAt(commit, objects[i], "the cluster refuses %s %s: %v; "+
				"change it, or run `gitfn retry` once the policy has changed", id.Kind, id.Name, err))
		case lacksNamespace(err):
			failure = fmt.Errorf("the namespace %s does not exist; create it", id.Namespace)
		case failure == nil:
			failure = fmt.Errorf("dry run of %s %s: %w", id.Kind, id.Name, err)
		}
	}
	slices.SortFunc(problems, plan.CompareProblems)
	return cmp.Or(problem.Reject(problems...), failure)
}

func lacksNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) &&
		cmp.Or(status.ErrStatus.Details, &metav1.StatusDetails{}).Kind == "namespaces"
}

func isChanged(before *live.Owned, object client.Object) bool {
	if before == nil {
		return true
	}
	was := before.Index[release.ID(object)]
	if configMap, ok := was.(*corev1.ConfigMap); ok { // A Release has its data only as a checksum.
		now := object.(*corev1.ConfigMap)
		return !equality.Semantic.DeepEqual(configMap.ObjectMeta, now.ObjectMeta) ||
			before.Data[slices.Index(before.ConfigMaps, configMap)] != v1.ChecksumOf(plan.ConfigMapData(now))
	}
	return was == nil || !reflect.DeepEqual(was, object) && !equality.Semantic.DeepEqual(was, object)
}

func (m *Mirror) dryRun(ctx context.Context, repository string, wanted client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	existing := reflect.New(reflect.TypeOf(wanted).Elem()).Interface().(client.Object)
	err := m.cluster.Get(ctx, client.ObjectKeyFromObject(wanted), existing)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	object := wanted.DeepCopyObject().(client.Object)
	labels, annotations := metadata(repository, wanted, existing.GetLabels(), existing.GetAnnotations())
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	if apierrors.IsNotFound(err) {
		return m.cluster.Create(ctx, object, client.DryRunAll)
	}
	if _, ok := object.(*corev1.ConfigMap); ok && live.IsLoose(existing) {
		return nil // It will not be written.
	}
	object.SetResourceVersion(existing.GetResourceVersion())
	object.SetFinalizers(existing.GetFinalizers())
	return m.cluster.Update(ctx, object, client.DryRunAll)
}

// isRefusal tells a verdict on an object from a state of the platform. The API server says
// which it is only in its text.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	says := func(text string) bool { return strings.Contains(status.Error(), text) }
	if apierrors.IsForbidden(err) {
		// These are Forbidden too: a full quota, a namespace on its way out, and gitfn's own rights.
		temporary := []string{
			"exceeded quota", "status unknown for quota", "because it is being terminated", `resource "`,
		}
		return says("denied") || !slices.ContainsFunc(temporary, says)
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || says("denied the request")
}
