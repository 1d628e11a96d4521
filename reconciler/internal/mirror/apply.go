package mirror

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/bulk"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// These annotations list the keys that came from git. One that leaves git is
// removed, and those that others added stay.
const (
	ownLabels      = "gitfn.dev/labels"
	ownAnnotations = "gitfn.dev/annotations"
)

// apply returns the write that makes existing, which can be nil, equal wanted,
// or nil if it does already.
//
// It replaces the spec whole. Server-side apply would keep the fields that a
// hand edit added, even when forced.
func (m *Mirror) apply(channel *live.Channel, wanted, existing client.Object, file string) bulk.Write {
	var labels, annotations map[string]string
	if existing != nil {
		labels, annotations = existing.GetLabels(), existing.GetAnnotations()
	}
	labels, annotations = metadata(channel.Repository.Name, wanted, labels, annotations)
	if file != "" {
		annotations[v1.FileAnnotation] = file
	}

	var data v1.Checksum
	sameContent := false
	if configMap, ok := wanted.(*corev1.ConfigMap); ok {
		if live.IsLoose(existing) {
			return nil // Somebody else's. Functions get the commit's content all the same.
		}
		if existing != nil && ptr.Deref(existing.(*corev1.ConfigMap).Immutable, false) {
			return m.prune(existing) // No edit can undo that. The next pass makes it anew.
		}
		data = channel.Owned.Data[slices.Index(channel.Owned.ConfigMaps, configMap)]
		sameContent = existing != nil && v1.ChecksumOf(plan.ConfigMapData(existing.(*corev1.ConfigMap))) == data
	} else if existing != nil {
		a, b := spec(wanted).Addr().Interface(), spec(existing).Addr().Interface()
		sameContent = reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b)
	}
	if sameContent && maps.Equal(labels, existing.GetLabels()) &&
		maps.Equal(annotations, existing.GetAnnotations()) {
		return nil
	}

	return func(ctx context.Context) (client.Object, error) {
		object := wanted.DeepCopyObject().(client.Object)
		if configMap, ok := object.(*corev1.ConfigMap); ok {
			if err := m.fill(ctx, configMap, data); err != nil {
				return nil, err
			}
		}
		object.SetLabels(labels)
		object.SetAnnotations(annotations)
		if existing == nil {
			return object, m.cluster.Create(ctx, object)
		}
		object.SetUID(existing.GetUID())
		object.SetResourceVersion(existing.GetResourceVersion())
		object.SetFinalizers(slices.Clone(existing.GetFinalizers()))
		return object, m.cluster.Update(ctx, object)
	}
}

func spec(object client.Object) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Spec")
}

// metadata returns the labels and annotations that a mirrored object should have, given those it has.
func metadata(
	repository string, wanted client.Object, hasLabels, hasAnnotations map[string]string,
) (labels, annotations map[string]string) {
	merge := func(has, fromGit map[string]string, record string) map[string]string {
		merged := make(map[string]string, len(has)+1)
		maps.Copy(merged, has)
		for key := range strings.FieldsSeq(hasAnnotations[record]) {
			delete(merged, key)
		}
		maps.Copy(merged, fromGit)
		return merged
	}
	labels = merge(hasLabels, wanted.GetLabels(), ownLabels)
	annotations = merge(hasAnnotations, wanted.GetAnnotations(), ownAnnotations)
	note := func(record string, fromGit map[string]string) {
		delete(annotations, record)
		if len(fromGit) > 0 {
			annotations[record] = strings.Join(slices.Sorted(maps.Keys(fromGit)), " ")
		}
	}
	note(ownLabels, wanted.GetLabels())
	note(ownAnnotations, wanted.GetAnnotations())
	if len(repository) > validation.LabelValueMaxLength {
		repository = release.Name(repository, []byte(repository))
	}
	labels[v1.RepositoryLabel] = repository
	return labels, annotations
}

// fill gives a ConfigMap its data from storage.
func (m *Mirror) fill(ctx context.Context, configMap *corev1.ConfigMap, checksum v1.Checksum) error {
	if err := m.storage.GetJSON(ctx, protocol.ArchiveKey(checksum), &configMap.BinaryData); err != nil {
		return fmt.Errorf("read ConfigMap %s: %w", configMap.Name, err)
	}
	configMap.Data = map[string]string{}
	for key, value := range configMap.BinaryData {
		if utf8.Valid(value) {
			configMap.Data[key] = string(value)
			delete(configMap.BinaryData, key)
		}
	}
	return nil
}

// onlyStatusChanged is false for a ConfigMap, which has no generation.
func onlyStatusChanged(before, after client.Object) bool {
	return before != nil && after != nil && after.GetGeneration() != 0 &&
		before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration() &&
		maps.Equal(before.GetLabels(), after.GetLabels()) &&
		maps.Equal(before.GetAnnotations(), after.GetAnnotations())
}
