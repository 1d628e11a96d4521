// Package load holds a commit to a Repository's own rules: its signature, its grants and
// its encrypted Secrets. The rules are the same for a head, a pinned commit and a rollback.
// It writes nothing.
package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/follow"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/reconciler/internal/signature"
	"gitfn.dev/gitfn/reconciler/internal/sops"
	"gitfn.dev/gitfn/reconciler/internal/target"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Reader reads one Target's commits. It is safe for concurrent use.
type Reader struct {
	Target   *target.Target
	Follower *follow.Follower
	Cluster  *kube.Cluster
	OwnKeys  sops.OwnKeys
}

// Lookup returns the Reader for a Repository's production, or nil if it is not followed.
type Lookup func(repository types.NamespacedName) *Reader

// ErrUnreadable is the cause when a commit's objects cannot be read from the copy of its source.
var ErrUnreadable = errors.New("cannot read the commit")

// CheckSignature rejects a commit that no listed key has signed, if the Repository asks for
// that. Only then does it call object, for the commit as git stores it, and return the result.
func (r *Reader) CheckSignature(
	ctx context.Context, revision string, object func() ([]byte, error),
) ([]byte, error) {
	keys := r.Target.Repository.Spec.Verify
	if keys == nil {
		return nil, nil
	}
	signed, err := object()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	data, err := r.Cluster.ReadSecret(ctx, r.Target.Key.Namespace, &keys.SecretRef)
	if apierrors.IsNotFound(err) {
		return nil, wire.Reject("cannot check signatures, as there is no Secret %s; "+
			"make it, with the signers' public keys", keys.SecretRef.Name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the signers' keys: %w", err)
	}
	signers, err := signature.ReadSigners(data)
	if err != nil {
		return nil, wire.Reject("cannot check signatures with the Secret %s: %v", keys.SecretRef.Name, err)
	}
	if why := signers.Refusal(signed, time.Now()); why != "" {
		return nil, wire.Reject("commit %s %s", api.ShortRevision(revision), why)
	}
	return signed, nil
}

// CheckGrants rejects a commit that asks for more than is granted.
func (r *Reader) CheckGrants(commit *specs.Commit) error {
	t := r.Target
	return problem.Reject(plan.Ungranted(commit, t.Grants, t.Key.Namespace, r.Cluster.Namespace)...)
}

// NoLongerGranted returns what a Release has beyond today's grants.
func (r *Reader) NoLongerGranted(content *release.Content) []v1.Problem {
	return plan.NoLongerGranted(content, r.Target.Grants, r.Target.Key.Namespace, r.Cluster.Namespace)
}

// OpenSecrets checks that a commit's encrypted Secrets can be decrypted, and finds their names.
func (r *Reader) OpenSecrets(ctx context.Context, in plan.Input) ([]*release.Secret, error) {
	if len(in.Commit.Secrets) == 0 || in.Confined() {
		return nil, nil
	}
	keys, err := sops.Keys(ctx, r.Cluster, r.Target.Repository, r.OwnKeys)
	if err != nil {
		return nil, err
	}
	var secrets []*release.Secret
	var problems []v1.Problem
	for _, encrypted := range in.Commit.Secrets {
		secret, err := keys.Open(encrypted)
		sameName := func(other *release.Secret) bool {
			return other.Namespace == secret.Namespace && other.Name == secret.Name
		}
		switch {
		case err != nil:
			problems = append(problems, encrypted.Problem("cannot decrypt the Secret: %v", err))
		case secret == nil:
		case slices.ContainsFunc(secrets, sameName):
			problems = append(problems,
				encrypted.Problem("another encrypted Secret has the same name; rename one"))
		default:
			secrets = append(secrets, secret)
		}
	}
	return secrets, problem.Reject(problems...)
}

// DecryptionKeys names the Secret with the age keys, if the Repository has one.
func (r *Reader) DecryptionKeys() []client.ObjectKey {
	if keys := r.Target.Repository.Spec.Decryption; keys != nil {
		return []client.ObjectKey{{Namespace: r.Target.Key.Namespace, Name: keys.SecretRef.Name}}
	}
	return nil
}
