package load

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/specs"
)

// Inputs remembers the keys of Secrets and ConfigMaps, so that each is read once however
// many functions need it. They are nil only for one that does not exist.
type Inputs map[specs.ObjectID][]string

// Lack says what is missing of a need, or returns "".
func (in Inputs) Lack(ctx context.Context, cluster *kube.Cluster, need plan.Need) (string, error) {
	if keys, known := in[need.ObjectID]; known {
		return need.Lack(keys), nil
	}
	var secret corev1.Secret
	var configMap corev1.ConfigMap
	object := client.Object(&secret)
	if need.Kind == "ConfigMap" {
		object = &configMap
	}
	err := cluster.Get(ctx, client.ObjectKey{Namespace: need.Namespace, Name: need.Name}, object)
	if client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("read %s %s: %w", need.Kind, need.Name, err)
	}
	var keys []string
	if err == nil {
		keys = slices.AppendSeq([]string{}, maps.Keys(secret.Data))
		keys = slices.AppendSeq(keys, maps.Keys(configMap.Data))
		keys = slices.AppendSeq(keys, maps.Keys(configMap.BinaryData))
	}
	in[need.ObjectID] = keys
	return need.Lack(keys), nil
}
