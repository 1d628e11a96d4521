package release

import (
	"encoding/json"
	"slices"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Secret is an encrypted Secret whose MAC has been checked. With it and a key, a
// Release can make its Secrets again without git.
type Secret struct {
	Namespace string `json:"namespace"`
	// Name is the one in the commit, and Stored the one in the cluster.
	Name   string `json:"name"`
	Stored string `json:"stored"`
	// Keys holds the data key, as encrypted to each recipient.
	Keys   []string          `json:"keys"`
	Values []specs.SOPSValue `json:"values"`
}

// NewSecret names a Secret by its values' ciphertext alone, so a new recipient restarts nothing.
func NewSecret(namespace, name string, keys []string, values []specs.SOPSValue) *Secret {
	inputs, _ := json.Marshal([]any{name, values}) // Strings always encode.
	return &Secret{
		Namespace: namespace,
		Name:      name,
		Stored:    v1.DecryptedPrefix + Name(name, inputs),
		Keys:      keys,
		Values:    values,
	}
}

// Is reports whether two are the same Secret in the cluster.
func (s *Secret) Is(other *Secret) bool {
	return s.Namespace == other.Namespace && s.Stored == other.Stored
}

// SecretsOf returns those among the Secrets that a version reads.
func SecretsOf(version *v1.FunctionVersionSpec, secrets []*Secret) []*Secret {
	return slices.DeleteFunc(slices.Clone(secrets), func(s *Secret) bool {
		return s.Namespace != version.Namespace || version.Decrypted[s.Name] != s.Stored
	})
}
