package v1

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// PreviewSecretSuffix follows a Secret's name to give that of its stand-in for previews.
const PreviewSecretSuffix = ".preview"

// LocalDomain is the default domain of previews. It needs no grant,
// since only a client on the router's own machine gets there by name.
const LocalDomain = "localhost"

// Previews says which branches run beside production, each on a host of its own.
type Previews struct {
	// Branches is a pattern for the whole name, such as `feature/*`. `*` stands for any text, slashes too, and `?`
	// for one character. Production's own branch never counts.
	// +kubebuilder:validation:MinLength=1
	Branches string `json:"branches"`
	// Domain follows a branch's name to give its host.
	// Default localhost, or preview.NAME under `gitfn up --domain NAME`.
	// +optional
	Domain string `json:"domain,omitempty"`
	// Vars names a KEY=value file in the branch, which previews read instead of the Repository's.
	// +optional
	Vars string `json:"vars,omitempty"`
	// Max is the most previews at once. Those that run keep their place, and the Repository has a warning about the
	// rest. Default 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Max int32 `json:"max,omitempty"`
	// Triggers lets previews run timers, watches and queue consumers, with positions of their own.
	// +optional
	Triggers bool `json:"triggers,omitempty"`
	// Secrets gives production's Secrets to whoever can push a matching branch.
	// Turning it off stops each preview until it has started without them.
	// +optional
	Secrets bool `json:"secrets,omitempty"`
}

// PreviewStatus reports on one preview.
type PreviewStatus struct {
	Branch string `json:"branch"`
	// Host is where the preview answers.
	Host string `json:"host"`
	// URL has that host. On a cluster, it takes for granted that the host has TLS.
	URL string `json:"url"`
	// State is what became of the branch's latest commit.
	State State `json:"state"`
	// +optional
	Live string `json:"live,omitempty"`
	// +optional
	Latest string `json:"latest,omitempty"`
	// +optional
	Problems []Problem `json:"problems,omitempty"`
	// +optional
	Warnings []Problem `json:"warnings,omitempty"`
}

// ChannelPreview marks a Channel as a preview's. Its objects are not mirrored, and own no name or route.
type ChannelPreview struct {
	Branch string `json:"branch"`
	// Host is where all its public routes answer, whatever host they name.
	Host string `json:"host"`
	// Triggers is as in Previews.
	// +optional
	Triggers bool `json:"triggers,omitempty"`
	// Secrets is as in Previews.
	// +optional
	Secrets bool `json:"secrets,omitempty"`
}

// PreviewKey names a function or a trigger as it runs in a preview's Channel. No object can have that name.
func PreviewKey(key types.NamespacedName, channel string) types.NamespacedName {
	return types.NamespacedName{Namespace: key.Namespace, Name: key.Name + "@" + channel}
}

// IsPreviewKey reports whether a key comes from PreviewKey.
func IsPreviewKey(key types.NamespacedName) bool { return strings.Contains(key.Name, "@") }
