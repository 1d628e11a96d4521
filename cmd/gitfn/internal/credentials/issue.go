package credentials

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/scrape"
	"gitfn.dev/gitfn/internal/wire"
)

const (
	seedSecret = "gitfn-key"
	seedEntry  = "seed"
	// metricsSecret holds the token for Prometheus.
	metricsSecret = "gitfn-metrics"
	// upgradeTime is how long the key that all parts once shared stays good. It
	// covers a slow rollout.
	upgradeTime = time.Hour
)

// Issue writes each part's Secret, and makes those that they derive from if they are missing.
// It returns the reconciler's own credentials. Several replicas can call it at once;
// after an error, call it again.
func Issue(ctx context.Context, secrets core.SecretInterface) (own Set, adminToken string, err error) {
	admin, err := edit(ctx, secrets, api.Secret, func(entries map[string][]byte, isNew bool) {
		if isNew {
			entries[api.TokenKey] = []byte(rand.Text())
		}
	})
	if err != nil {
		return own, "", err
	}
	if adminToken = strings.TrimSpace(string(admin[api.TokenKey])); adminToken == "" {
		return own, "", fmt.Errorf("the Secret %s has no key %q; add one, or delete the Secret",
			api.Secret, api.TokenKey)
	}
	root, err := edit(ctx, secrets, seedSecret, addSeed)
	if err != nil {
		return own, "", err
	}
	metricsToken := scrape.Token(adminToken)
	wanted := map[string]map[string][]byte{metricsSecret: {api.TokenKey: []byte(metricsToken)}}
	for _, part := range protocol.Parts {
		entries := entriesOf(part, string(root[seedEntry]), metricsToken)
		if shared := root[api.TokenKey]; len(shared) > 0 {
			entries[sharedEntry], entries[sharedUntilEntry] = shared, root[sharedUntilEntry]
		}
		if part == protocol.ReconcilerPart {
			own = setOf(part, entries)
		} else {
			wanted[SecretOf(part)] = entries
		}
	}
	for name, want := range wanted {
		replace := func(entries map[string][]byte, _ bool) { clear(entries); maps.Copy(entries, want) }
		if _, err := edit(ctx, secrets, name, replace); err != nil {
			return own, "", err
		}
	}
	return own, adminToken, nil
}

// addSeed never uses the Secret's old token as the seed, since every part has seen that.
func addSeed(entries map[string][]byte, _ bool) {
	if len(entries[seedEntry]) > 0 {
		return
	}
	entries[seedEntry] = []byte(rand.Text())
	if len(entries[api.TokenKey]) > 0 {
		entries[sharedUntilEntry] = []byte(time.Now().Add(upgradeTime).UTC().Format(time.RFC3339))
	}
}

// entriesOf returns what a part's Secret always has.
func entriesOf(part, seed, metricsToken string) map[string][]byte {
	keyOf := func(part string) string { return wire.Derive(seed, "key "+part) }
	entries := map[string][]byte{
		keyEntry:     []byte(keyOf(part)),
		metricsEntry: []byte(wire.Fingerprint(metricsToken)),
	}
	for callee := range protocol.Calls {
		entries[tokenEntry+callee] = []byte(wire.CallerToken(keyOf(callee), part))
	}
	return entries
}

// edit changes a Secret's entries, makes the Secret if there is none, and returns the entries.
func edit(
	ctx context.Context, secrets core.SecretInterface, name string, change func(entries map[string][]byte, isNew bool),
) (map[string][]byte, error) {
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	isNew := apierrors.IsNotFound(err)
	if isNew {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
	} else if err != nil {
		return nil, err
	}
	before := secret.Data
	secret.Data = map[string][]byte{}
	maps.Copy(secret.Data, before)
	change(secret.Data, isNew)
	switch {
	case isNew:
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	case !reflect.DeepEqual(before, secret.Data):
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return secret.Data, err
}
