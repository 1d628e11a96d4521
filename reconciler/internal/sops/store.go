package sops

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const keySuffix = ".agekey"

// OwnKeys returns the key file of the user who runs gitfn. It is nil on a cluster.
type OwnKeys func() ([]byte, error)

// Keys reads a Repository's keys, else the user's own.
// If there are none, the Keyring says why when it is used.
func Keys(
	ctx context.Context, cluster *kube.Cluster, repository *v1.Repository, own OwnKeys,
) (*Keyring, error) {
	if repository.Spec.Decryption == nil {
		return own.keyring(), nil
	}
	var secret corev1.Secret
	name := repository.Spec.Decryption.SecretRef.Name
	fix := fmt.Sprintf("run `gitfn secret set %s age%s < FILE`", name, keySuffix)
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: repository.Namespace, Name: name}, &secret); apierrors.IsNotFound(err) {
		return &Keyring{lack: fmt.Sprintf("the Secret %s, for the age key, does not exist; %s", name, fix)}, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the age keys: %w", err)
	}
	return NewKeyring(name, secret.Data), nil
}

// keyring reads the keys each time, so that they are stored nowhere: they may open much else.
func (own OwnKeys) keyring() *Keyring {
	const setDecryption = "set decryption.secretRef to a Secret with the age key"
	if own == nil {
		return &Keyring{lack: "the Repository has no decryption; " + setDecryption}
	}
	file, err := own()
	if err != nil {
		return &Keyring{lack: err.Error()}
	}
	k := &Keyring{lack: "none of your own age keys fits; " +
		"put it where sops looks and run `gitfn retry`, or " + setDecryption}
	if len(file) > 0 && !k.add(file) {
		k.lack = "your own key file holds something other than age keys; " +
			"name one from age-keygen in SOPS_AGE_KEY_FILE, or " + setDecryption
	}
	return k
}

// NewKeyring returns the keys among the data of a Secret.
func NewKeyring(name string, data map[string][]byte) *Keyring {
	k := &Keyring{lack: fmt.Sprintf("the Secret %s has no age key for that; "+
		"run `gitfn secret set %[1]s NAME%s < FILE`", name, keySuffix)}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if strings.HasSuffix(key, keySuffix) && !k.add(data[key]) {
			k.lack = fmt.Sprintf("%s in the Secret %s is not an age key; set it to a file from age-keygen",
				key, name)
		}
	}
	return k
}

// add reports whether it could read a key file. The parser's error can quote the key.
func (k *Keyring) add(file []byte) bool {
	identities, err := age.ParseIdentities(strings.NewReader(strings.Join(strings.FieldsFunc(string(file), isLineEnd), "\n")))
	k.identities = append(k.identities, identities...)
	return err == nil
}

func isLineEnd(c rune) bool { return c == '\n' || c == '\r' || c == '\ufeff' }

// Store makes a Secret, unless it is there.
// It is a rejection if the keys do not open it, or another has its name.
func (k *Keyring) Store(ctx context.Context, cluster *kube.Cluster, secret *release.Secret) error {
	key, err := k.dataKey(secret.Keys)
	var data map[string][]byte
	if err == nil {
		data, err = key.data(secret.Values)
	}
	if err != nil {
		return wire.Reject("cannot decrypt the Secret %s: %v", secret.Name, err)
	}
	// The type is never the file's: Kubernetes would fill a Secret of some types with a token.
	wanted := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: secret.Namespace, Name: secret.Stored,
			Labels: map[string]string{v1.DecryptedLabel: cluster.Namespace},
		},
		Immutable: new(true), Data: data,
	}
	var existing corev1.Secret
	if err = cluster.Get(ctx, client.ObjectKeyFromObject(wanted), &existing); apierrors.IsNotFound(err) {
		if err = cluster.Create(ctx, wanted); !apierrors.IsAlreadyExists(err) {
			existing = *wanted
		} else {
			err = cluster.Get(ctx, client.ObjectKeyFromObject(wanted), &existing)
		}
	}
	if err != nil {
		// Only the reason: an admission webhook's message can quote the values.
		return fmt.Errorf("cannot make the Secret %s/%s: %s", secret.Namespace, secret.Stored,
			cmp.Or(apierrors.ReasonForError(err), "the API server does not answer"))
	}
	if existing.Labels[v1.DecryptedLabel] != cluster.Namespace ||
		!ptr.Deref(existing.Immutable, false) || !maps.EqualFunc(existing.Data, data, bytes.Equal) {
		return wire.Reject("a Secret %s/%s exists that gitfn did not make; delete it",
			secret.Namespace, secret.Stored)
	}
	return nil
}

// IsStored reports whether the cache has a Secret as gitfn's own.
func IsStored(ctx context.Context, cluster *kube.Cluster, secret *release.Secret) bool {
	existing := kube.SecretMetadata()
	err := cluster.Cache.Get(ctx,
		client.ObjectKey{Namespace: secret.Namespace, Name: secret.Stored}, existing)
	return err == nil && existing.Labels[v1.DecryptedLabel] == cluster.Namespace
}
