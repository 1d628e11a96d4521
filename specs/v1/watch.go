package v1

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// KubernetesWatchTrigger calls a function when objects in its namespace change.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=gitfn,shortName=watch
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.kind`
// +kubebuilder:printcolumn:name="Function",type=string,JSONPath=`.spec.functionRef.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type KubernetesWatchTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec KubernetesWatchTriggerSpec `json:"spec"`
	// +optional
	Status TriggerStatus `json:"status,omitzero"`
}

// KubernetesWatchTriggerList is a list of KubernetesWatchTrigger objects.
// +kubebuilder:object:root=true
type KubernetesWatchTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KubernetesWatchTrigger `json:"items"`
}

// KubernetesWatchTriggerSpec describes a KubernetesWatchTrigger.
type KubernetesWatchTriggerSpec struct {
	// FunctionRef is the target, in the trigger's namespace.
	FunctionRef FunctionReference `json:"functionRef"`
	// APIVersion is that of the kind, such as batch/v1. The function gets objects in this version. Default v1.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is what to watch, such as ConfigMap. Its plural works too, and case does not matter.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
	// LabelSelector is a text such as "app=web,tier notin (db)", a map of labels, or matchLabels and
	// matchExpressions, of up to 4 KiB. Default: every object.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	LabelSelector Selector `json:"labelSelector,omitempty"`
	// Retries is how often an event that the function fails is tried again. Default 5.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	Retries *int32 `json:"retries,omitempty"`
}

// Version returns APIVersion, or its default.
func (s *KubernetesWatchTriggerSpec) Version() string { return cmp.Or(s.APIVersion, "v1") }

// NamesSecrets reports whether a kind or a resource is Secrets, which no trigger may watch.
func NamesSecrets(kind string) bool {
	name, _, _ := strings.Cut(strings.TrimSpace(kind), ".")
	return strings.EqualFold(name, "secret") || strings.EqualFold(name, "secrets")
}

// Selector is a label selector as JSON. It is kept as written, because a value
// that failed to decode would stop the watch on every trigger.
type Selector []byte

// MarshalJSON implements json.Marshaler.
func (s Selector) MarshalJSON() ([]byte, error) {
	if len(s) == 0 {
		return []byte("null"), nil
	}
	return s, nil
}

// UnmarshalJSON implements json.Unmarshaler. It sorts the keys, as the API server
// does, so that a Selector still equals itself when it is read back.
func (s *Selector) UnmarshalJSON(data []byte) (err error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if *s, err = nil, decoder.Decode(&value); err == nil && value != nil {
		*s, err = json.Marshal(value)
	}
	return err
}

// Parse reads any of the three forms. An empty Selector matches everything.
func (s Selector) Parse() (labels.Selector, error) {
	var text string
	if len(s) == 0 || json.Unmarshal(s, &text) == nil {
		return labels.Parse(text)
	}
	var plain map[string]string
	if json.Unmarshal(s, &plain) == nil {
		_, hasLabels := plain["matchLabels"]
		if _, hasExpressions := plain["matchExpressions"]; !hasLabels && !hasExpressions {
			return metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: plain})
		}
	}
	var full metav1.LabelSelector
	decoder := json.NewDecoder(bytes.NewReader(s))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&full) != nil {
		return nil, errors.New(
			"it is neither a text, a map of labels to texts, nor matchLabels and matchExpressions")
	}
	return metav1.LabelSelectorAsSelector(&full)
}
