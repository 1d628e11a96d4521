package queue

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/inputs"
)

// secretSource reads triggers' Secrets. For one that is missing, the error satisfies
// apierrors.IsNotFound.
type secretSource interface {
	Secret(ctx context.Context, namespace, name string) (map[string][]byte, error)
}

func secretsFrom(cfg Config) secretSource {
	if cfg.Pool.Client == nil {
		return inputs.FromCluster(cfg.Cluster)
	}
	return throughPoolmgr{cfg.Pool}
}

type throughPoolmgr struct{ pool protocol.Pool }

func (t throughPoolmgr) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	login, err := t.pool.BrokerLogin(ctx, namespace, name)
	if login.Missing {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return login.Data, err
}
