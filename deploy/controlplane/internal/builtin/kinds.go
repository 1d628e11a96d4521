package builtin

import (
	"cmp"
	"maps"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var kinds = []servedKind{
	&kind[*corev1.Secret]{
		version: core, object: &corev1.Secret{}, list: &corev1.SecretList{},
		prepare: prepareSecret, validate: validateSecret,
		fields:  func(s *corev1.Secret) fields.Set { return fields.Set{"type": string(s.Type)} },
		columns: []string{"Type", "Data"},
		cells:   func(s *corev1.Secret) []any { return []any{string(s.Type), len(s.Data)} },
	},
	&kind[*corev1.ConfigMap]{
		version: core, object: &corev1.ConfigMap{}, list: &corev1.ConfigMapList{}, shortNames: []string{"cm"},
		validate: validateConfigMap,
		columns:  []string{"Data"},
		cells:    func(c *corev1.ConfigMap) []any { return []any{len(c.Data) + len(c.BinaryData)} },
	},
	&kind[*corev1.Namespace]{
		version: core, object: &corev1.Namespace{}, list: &corev1.NamespaceList{}, shortNames: []string{"ns"},
		clusterScoped: true, validName: apivalidation.ValidateNamespaceName,
		prepare: func(n *corev1.Namespace) {
			n.Status.Phase = corev1.NamespaceActive
			if n.Name != "" {
				metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelMetadataName, n.Name)
			}
		},
		fields:  func(n *corev1.Namespace) fields.Set { return fields.Set{"status.phase": string(n.Status.Phase)} },
		columns: []string{"Status"},
		cells:   func(n *corev1.Namespace) []any { return []any{string(n.Status.Phase)} },
	},
	&kind[*corev1.Event]{
		version: core, object: &corev1.Event{}, list: &corev1.EventList{}, shortNames: []string{"ev"},
		lifetime: time.Hour,
		fields: func(e *corev1.Event) fields.Set {
			return fields.Set{
				"involvedObject.apiVersion": e.InvolvedObject.APIVersion,
				"involvedObject.kind":       e.InvolvedObject.Kind,
				"involvedObject.namespace":  e.InvolvedObject.Namespace,
				"involvedObject.name":       e.InvolvedObject.Name,
				"involvedObject.uid":        string(e.InvolvedObject.UID),
				"reason":                    e.Reason,
				"type":                      e.Type,
			}
		},
		columns: []string{"Type", "Reason", "Object", "Message"},
		cells: func(e *corev1.Event) []any {
			return []any{
				e.Type, e.Reason, strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name, e.Message,
			}
		},
	},
	&kind[*coordinationv1.Lease]{
		version: coordination, object: &coordinationv1.Lease{}, list: &coordinationv1.LeaseList{},
		versionRequired: true,
		columns:         []string{"Holder"},
		cells:           func(l *coordinationv1.Lease) []any { return []any{ptr.Deref(l.Spec.HolderIdentity, "")} },
	},
}

func prepareSecret(s *corev1.Secret) {
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)
	if s.Data == nil {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

func validateSecret(s, old *corev1.Secret) field.ErrorList {
	errs := validateData(s.Data)
	if old != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(s.Type, old.Type, field.NewPath("type"))...)
		errs = append(errs, validateImmutable(s.Immutable, old.Immutable, s.Data, old.Data)...)
	}
	return errs
}

func validateConfigMap(c, old *corev1.ConfigMap) field.ErrorList {
	var errs field.ErrorList
	all := map[string][]byte{}
	maps.Copy(all, c.BinaryData)
	for key, value := range c.Data {
		if _, both := all[key]; both {
			errs = append(errs, field.Invalid(field.NewPath("data").Key(key), key, "the key is in binaryData too"))
		}
		all[key] = []byte(value)
	}
	errs = append(errs, validateData(all)...)
	if old != nil {
		data, oldData := []any{c.Data, c.BinaryData}, []any{old.Data, old.BinaryData}
		errs = append(errs, validateImmutable(c.Immutable, old.Immutable, data, oldData)...)
	}
	return errs
}

// validateData checks the total size, and that each key is safe as a file's name.
func validateData(data map[string][]byte) (errs field.ErrorList) {
	path, size := field.NewPath("data"), 0
	for key, value := range data {
		for _, problem := range validation.IsConfigMapKey(key) {
			errs = append(errs, field.Invalid(path.Key(key), key, problem))
		}
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(path, "", corev1.MaxSecretSize))
	}
	return errs
}

func validateImmutable(is, was *bool, data, oldData any) (errs field.ErrorList) {
	const frozen = "field is immutable when `immutable` is set"
	if !ptr.Deref(was, false) {
		return nil
	}
	if !ptr.Deref(is, false) {
		errs = append(errs, field.Forbidden(field.NewPath("immutable"), frozen))
	}
	if !equality.Semantic.DeepEqual(data, oldData) {
		errs = append(errs, field.Forbidden(field.NewPath("data"), frozen))
	}
	return errs
}
