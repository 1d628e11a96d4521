package v1

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// FunctionReference names the target of a trigger, in the trigger's namespace.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.weights)",message="set one of name and weights"
// +kubebuilder:validation:XValidation:rule="!(has(self.revision) && has(self.version))",message="set revision or version, not both"
// +kubebuilder:validation:XValidation:rule="has(self.name) || !(has(self.revision) || has(self.version))",message="revision and version go with name"
type FunctionReference struct {
	// Name is a Function. By itself, it follows the function's latest version.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Name string `json:"name,omitempty"`
	// Revision pins the function to what it was at a commit's hash or a tag. A branch is refused, as it moves.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Revision string `json:"revision,omitempty"`
	// Version pins the function to one of its FunctionVersions, as in the Function's status.version.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Version string `json:"version,omitempty"`
	// Weights shares the calls among the latest versions of up to 100 Functions, in proportion, instead of name. A
	// weight can be 0, but not all.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=100
	// +optional
	Weights map[string]int32 `json:"weights,omitempty"`
}

// Pinned reports whether the reference stays on one version.
func (r FunctionReference) Pinned() bool { return r.Revision != "" || r.Version != "" }

// Names returns, sorted, the functions that the reference names.
func (r FunctionReference) Names() []string {
	if len(r.Weights) > 0 {
		return slices.Sorted(maps.Keys(r.Weights))
	}
	return []string{r.Name}
}

// Pin is what a pinned FunctionReference has resolved to.
type Pin struct {
	// Function is the reference's name.
	Function string `json:"function"`
	// Revision is the reference's own, as written. It is empty for a pin to a version.
	// +optional
	Revision string `json:"revision,omitempty"`
	// Version names the FunctionVersion.
	Version string `json:"version"`
	// Commit is the full hash of a commit that has that version, if one is known.
	// +optional
	Commit string `json:"commit,omitempty"`
}

// Answers reports whether the pin is that of a reference.
func (p Pin) Answers(ref FunctionReference) bool {
	return ref.Pinned() && p.Function == ref.Name && p.Revision == ref.Revision &&
		(ref.Version == "" || p.Version == ref.Version)
}

// TriggerStatus is the part of a status that every trigger has.
type TriggerStatus struct {
	Status `json:",inline"`
	// Pin is set once a pinned functionRef has resolved.
	// +optional
	Pin *Pin `json:"pin,omitempty"`
	// Problem says why events do not get through just now. Ready repeats it.
	// +optional
	Problem string `json:"problem,omitempty"`
	// Started is the last generation of a loose watch or queue trigger that has been tried.
	// +optional
	Started int64 `json:"started,omitempty"`
}

// Trigger is a trigger of any kind.
// +kubebuilder:object:generate=false
type Trigger interface {
	metav1.Object
	runtime.Object
	// Target returns the trigger's functionRef.
	Target() FunctionReference
	// CommonStatus points into the trigger's status.
	CommonStatus() *TriggerStatus
}

// Target implements Trigger.
func (t *HTTPTrigger) Target() FunctionReference { return t.Spec.FunctionRef }

// CommonStatus implements Trigger.
func (t *HTTPTrigger) CommonStatus() *TriggerStatus { return &t.Status }

// Target implements Trigger.
func (t *TimeTrigger) Target() FunctionReference { return t.Spec.FunctionRef }

// CommonStatus implements Trigger.
func (t *TimeTrigger) CommonStatus() *TriggerStatus { return &t.Status.TriggerStatus }

// Target implements Trigger.
func (t *KubernetesWatchTrigger) Target() FunctionReference { return t.Spec.FunctionRef }

// CommonStatus implements Trigger.
func (t *KubernetesWatchTrigger) CommonStatus() *TriggerStatus { return &t.Status }

// Target implements Trigger.
func (t *MessageQueueTrigger) Target() FunctionReference { return t.Spec.FunctionRef }

// CommonStatus implements Trigger.
func (t *MessageQueueTrigger) CommonStatus() *TriggerStatus { return &t.Status }
