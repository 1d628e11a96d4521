package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// RequestTimeout bounds a request to the API server that nothing else bounds.
const RequestTimeout = 30 * time.Second

// ReadSecret returns a Secret's data from the API server. It is nil only if ref is.
func (c *Cluster) ReadSecret(
	ctx context.Context, namespace string, ref *v1.SecretReference,
) (map[string][]byte, error) {
	if ref == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var secret corev1.Secret
	err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret)
	if err == nil && secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	return secret.Data, err
}
