package v1

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Function is an entry point in a Package, with its variables and limits.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=gitfn,shortName=fn
// +kubebuilder:printcolumn:name="Package",type=string,JSONPath=`.spec.package`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Function struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FunctionSpec `json:"spec"`
	// +optional
	Status FunctionStatus `json:"status,omitzero"`
}

// FunctionList is a list of Function objects.
// +kubebuilder:object:root=true
type FunctionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Function `json:"items"`
}

// FunctionSpec describes a Function.
// +kubebuilder:validation:XValidation:rule="[has(self.__package__), has(self.path), has(self.image)].exists_one(isSet, isSet)",message="set package, or environment with path, or image"
// +kubebuilder:validation:XValidation:rule="has(self.path) == has(self.environment) || has(self.image) || has(self.path) && has(self.static)",message="environment and path go together"
type FunctionSpec struct {
	// Package names a Package in the same namespace, which many Functions can share, instead of environment, path
	// and include.
	// +optional
	Package string `json:"package,omitempty"`
	// Environment is NAME, or NAMESPACE/NAME. The names node, python, go and binary need no Environment of yours. With
	// path and include, it is short for a Package of the Function's own name, with those as its source.
	// +optional
	Environment string `json:"environment,omitempty"`
	// Path is a file or a folder in the repository, counted from the spec's file.
	// +optional
	Path string `json:"path,omitempty"`
	// Include adds more paths to path, such as shared code and a lock file.
	// +optional
	Include []string `json:"include,omitempty"`
	// Entrypoint picks the handler within the code. Default: by language.
	// +optional
	Entrypoint string `json:"entrypoint,omitempty"`
	Execution  `json:",inline"`
	// Route is short for an HTTPTrigger of the Function's own name, such as `GET /a/{b}`, `GET,POST /a`,
	// `GET /docs/*` or `ANY /api/*`.
	// +optional
	Route string `json:"route,omitempty"`
	// Invocation and Guards are for that route alone.
	Invocation `json:",inline"`
	Guards     `json:",inline"`
	// Checks are requests that a commit must answer as expected before it goes live. Editing one restarts nothing.
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Checks []Check `json:"checks,omitempty"`

	FunctionSettings `json:",inline"`
}

// FunctionSettings are the Function fields that an Environment can give defaults for.
// +kubebuilder:validation:XValidation:rule="!has(self.minInstances) || !has(self.maxInstances) || self.minInstances <= self.maxInstances",message="minInstances is above maxInstances"
type FunctionSettings struct {
	Inputs `json:",inline"`
	// Resources is what one instance asks for and may use. Default: the Environment's.
	// +optional
	Resources *Resources `json:"resources,omitempty"`
	// Timeout bounds the wait for a response's headers, and how long a replaced instance has to finish its requests.
	// For a beforeLive task it bounds the run. Default 60s, and 15m for a task.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// IdleTimeout is how long an unused instance stays. Default 2m.
	// +optional
	IdleTimeout Duration `json:"idleTimeout,omitempty"`
	// MinInstances is how many instances are always loaded. Default 0.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MinInstances *int32 `json:"minInstances,omitempty"`
	// MaxInstances is the most instances that serve one version. Further requests wait. Default 100, or minInstances
	// if that is more.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxInstances *int32 `json:"maxInstances,omitempty"`
	// RequestsPerInstance is how many requests an instance handles at once.
	// Default 80, and 1 for a Python handler.
	// +kubebuilder:validation:Minimum=1
	// +optional
	RequestsPerInstance *int32 `json:"requestsPerInstance,omitempty"`
}

// Inputs are the variables and files that a function is given.
type Inputs struct {
	// Env holds environment variables.
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Env []EnvVar `json:"env,omitempty"`
	// EnvFrom makes variables of whole Secrets and ConfigMaps. Env wins over it.
	// +kubebuilder:validation:MaxItems=100
	// +optional
	EnvFrom []EnvFromSource `json:"envFrom,omitempty"`
	// Secrets names Secrets, whose keys become files at NAMESPACE/NAME/KEY under $GITFN_SECRETS.
	// +optional
	Secrets []string `json:"secrets,omitempty"`
	// ConfigMaps names ConfigMaps, whose keys become files at NAMESPACE/NAME/KEY under $GITFN_CONFIGS.
	// +optional
	ConfigMaps []string `json:"configMaps,omitempty"`
}

// Names returns, sorted, every Secret and ConfigMap that the inputs use.
func (in Inputs) Names() (secrets, configMaps []string) {
	secrets, configMaps = slices.Clone(in.Secrets), slices.Clone(in.ConfigMaps)
	for _, variable := range in.Env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			secrets = append(secrets, from.SecretKeyRef.Name)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			configMaps = append(configMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, from := range in.EnvFrom {
		if from.SecretRef != nil {
			secrets = append(secrets, from.SecretRef.Name)
		} else if from.ConfigMapRef != nil {
			configMaps = append(configMaps, from.ConfigMapRef.Name)
		}
	}
	slices.Sort(secrets)
	slices.Sort(configMaps)
	return slices.Compact(secrets), slices.Compact(configMaps)
}

// Inherit returns s with defaults filled in. Lists add up, with the defaults
// first, and a variable of s replaces the default of its name. Inheriting twice
// changes nothing more.
func (s FunctionSettings) Inherit(defaults *FunctionSettings) FunctionSettings {
	if defaults == nil {
		return s
	}
	s.Env = inheritList(defaults.Env, s.Env, func(a, b EnvVar) bool { return a.Name == b.Name })
	s.EnvFrom = inheritList(defaults.EnvFrom, s.EnvFrom, sameValue)
	s.Secrets = inheritList(defaults.Secrets, s.Secrets, sameValue)
	s.ConfigMaps = inheritList(defaults.ConfigMaps, s.ConfigMaps, sameValue)
	s.Resources = cmp.Or(s.Resources, defaults.Resources)
	s.Timeout = cmp.Or(s.Timeout, defaults.Timeout)
	s.IdleTimeout = cmp.Or(s.IdleTimeout, defaults.IdleTimeout)
	s.MinInstances = cmp.Or(s.MinInstances, defaults.MinInstances)
	s.MaxInstances = cmp.Or(s.MaxInstances, defaults.MaxInstances)
	s.RequestsPerInstance = cmp.Or(s.RequestsPerInstance, defaults.RequestsPerInstance)
	return s
}

// Settings returns the Function's own settings with an Environment's defaults filled in.
func (s *FunctionSpec) Settings(defaults *FunctionSettings) FunctionSettings {
	if !s.BeforeLive {
		return s.Inherit(defaults)
	}
	// The default timeout is meant for requests, and a task keeps no instances.
	settings := s.Inherit(defaults)
	settings.Timeout, settings.MinInstances = cmp.Or(s.Timeout, "15m"), nil
	return settings
}

func sameValue[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

func inheritList[T any](defaults, own []T, same func(a, b T) bool) []T {
	inherited := slices.DeleteFunc(slices.Clone(defaults), func(d T) bool {
		return slices.ContainsFunc(own, func(o T) bool { return same(d, o) })
	})
	return append(inherited, own...)
}

// Limits are a function's timeouts and scaling limits, with the defaults filled
// in. They are no part of its version, so changing one restarts nothing.
type Limits struct {
	Timeout, IdleTimeout       time.Duration
	MinInstances, MaxInstances int
	RequestsPerInstance        int
	// RequestsByCode says that RequestsPerInstance is only a default, which the loaded code can
	// replace. A Python handler takes one request at a time, but an ASGI application takes many.
	RequestsByCode bool `json:",omitempty"`
}

// Requests returns how many requests an instance handles at once. concurrency is what the instance
// has said of its code, or 0.
func (l Limits) Requests(concurrency int) int {
	if l.RequestsByCode && concurrency > 0 {
		return concurrency
	}
	return l.RequestsPerInstance
}

// DefaultRequests is the requestsPerInstance of code that can take many at once.
const DefaultRequests = 80

// Limits returns the limits in force for a function in the given language.
func (s FunctionSettings) Limits(language Language) Limits {
	requests := DefaultRequests
	if language == Python {
		requests = 1
	}
	minInstances := valueOr(s.MinInstances, 0)
	return Limits{
		Timeout:             s.Timeout.Or(time.Minute),
		IdleTimeout:         s.IdleTimeout.Or(2 * time.Minute),
		MinInstances:        minInstances,
		MaxInstances:        valueOr(s.MaxInstances, max(100, minInstances)),
		RequestsPerInstance: valueOr(s.RequestsPerInstance, requests),
		RequestsByCode:      language == Python && s.RequestsPerInstance == nil,
	}
}

// FunctionStatus reports on a Function.
type FunctionStatus struct {
	Status `json:",inline"`
	// Version names the FunctionVersion that serves.
	// +optional
	Version string `json:"version,omitempty"`
}
