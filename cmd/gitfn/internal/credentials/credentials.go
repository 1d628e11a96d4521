// Package credentials gives each part on a cluster tokens that are good for its own calls alone.
//
// The reconciler keeps a seed in the Secret gitfn-key, and derives a key for each part
// from it. A part's own Secret has that key, with which it checks its callers, and a token
// that proves its name to each other part. protocol.Calls says what each name may ask.
package credentials

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// The entries of a part's Secret.
const (
	keyEntry = "key"
	// tokenEntry and a part's name hold the token for calls to that part.
	tokenEntry       = "to-"
	metricsEntry     = "metrics-fingerprint"
	sharedEntry      = "shared"
	sharedUntilEntry = "shared-until"
)

// SecretOf returns the name of a part's Secret.
func SecretOf(part string) string { return seedSecret + "-" + part }

// Set is the credentials of one part.
type Set struct {
	// Key is known to no other part but the reconciler.
	Key string
	// Metrics is the wire.Fingerprint of the token that Prometheus sends.
	Metrics string
	Shared  wire.SharedKey

	part    string
	entries map[string][]byte
}

// Read returns a part's credentials from its Secret.
func Read(ctx context.Context, secrets core.SecretInterface, part string) (Set, error) {
	secret, err := secrets.Get(ctx, SecretOf(part), metav1.GetOptions{})
	if err != nil {
		return Set{}, err
	}
	// After an upgrade that adds a part, the Secret is complete only once the new
	// reconciler has started.
	for _, name := range slices.Sorted(maps.Keys(entriesOf(part, "", ""))) {
		if len(secret.Data[name]) == 0 {
			return Set{}, fmt.Errorf("it has no key %q; restart the reconciler, which writes it", name)
		}
	}
	return setOf(part, secret.Data), nil
}

func setOf(part string, entries map[string][]byte) Set {
	// Without a time, no Endpoint accepts the shared key.
	until, _ := time.Parse(time.RFC3339, string(entries[sharedUntilEntry]))
	return Set{
		Key: string(entries[keyEntry]), Metrics: string(entries[metricsEntry]),
		Shared: wire.SharedKey{Key: strings.TrimSpace(string(entries[sharedEntry])), Until: until},
		part:   part, entries: entries,
	}
}

// Endpoint returns the part's Endpoint on a listener.
func (s Set) Endpoint(listener net.Listener) wire.Endpoint {
	return wire.Endpoint{Listener: listener, Token: s.Key, Calls: protocol.Calls[s.part], Shared: s.Shared}
}

// Token returns what proves the part's name to another part.
func (s Set) Token(part string) string { return string(s.entries[tokenEntry+part]) }

// Dial returns the client of another part, which listens at url.
func (s Set) Dial(part, url string) *wire.Client {
	return s.Shared.Dial(url, s.Token(part))
}
