package inputs

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/kube"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Lookup reads the keys of Secrets and ConfigMaps. For one that is missing, the
// error satisfies apierrors.IsNotFound.
type Lookup interface {
	Secret(ctx context.Context, namespace, name string) (map[string][]byte, error)
	ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error)
}

// FromCluster returns a Lookup that asks the API server each time.
func FromCluster(c *kube.Cluster) Lookup { return direct{c} }

type direct struct{ cluster *kube.Cluster }

func (d direct) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	var secret corev1.Secret
	err := d.cluster.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, &secret)
	isReserved := strings.HasPrefix(name, v1.DecryptedPrefix)
	if err == nil && isReserved && secret.Labels[v1.DecryptedLabel] != d.cluster.Namespace {
		return nil, errors.New("gitfn did not make it; delete it")
	}
	return secret.Data, err
}

func (d direct) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	var configMap corev1.ConfigMap
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if err := d.cluster.Get(ctx, key, &configMap); err != nil {
		return nil, err
	}
	data := configMap.BinaryData
	if data == nil {
		data = make(map[string][]byte, len(configMap.Data))
	}
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data, nil
}
