package evaluate

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// reservedSecrets returns the function for plan.Input.Reserved. It knows the credentials of
// every Repository, and the tokens of service accounts that a namespace has no grant for.
func reservedSecrets(
	ctx context.Context, cluster *kube.Cluster, granted grants.Grants,
) (func(client.ObjectKey) string, error) {
	var repositories v1.RepositoryList
	if err := cluster.Cache.List(ctx, &repositories); err != nil {
		return nil, fmt.Errorf("list repositories: %w", err)
	}
	reserved := map[client.ObjectKey]string{}
	for i := range repositories.Items {
		repository := &repositories.Items[i]
		spec := &repository.Spec
		reserve := func(ref *v1.SecretReference, what string) {
			if ref != nil {
				reserved[client.ObjectKey{Namespace: repository.Namespace, Name: ref.Name}] = what
			}
		}
		reserve(spec.SecretRef, "a Repository's git credentials")
		reserve(spec.ProxySecretRef, "a Repository's proxy")
		reserve(spec.WebhookSecretRef, "the token of a Repository's webhook")
		if spec.CommitStatus != nil {
			reserve(spec.CommitStatus.SecretRef, "the token for a Repository's commit statuses")
		}
		if spec.Decryption != nil {
			reserve(&spec.Decryption.SecretRef, "a Repository's age keys")
		}
	}
	return func(key client.ObjectKey) string {
		if secret := kube.SecretMetadata(); cluster.Cache.Get(ctx, key, secret) == nil {
			account := secret.Annotations[corev1.ServiceAccountNameKey]
			if account != "" && !granted.MayRunAs(key.Namespace, account) {
				return "the token of a service account that is not granted"
			}
		}
		return reserved[key]
	}, nil
}
