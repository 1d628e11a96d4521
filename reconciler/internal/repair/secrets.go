package repair

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/bulk"
	"gitfn.dev/gitfn/reconciler/internal/sops"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// WatchSecrets decrypts again each Secret of a live Release that is deleted, until ctx ends.
// The Release has the encrypted values, so this needs no git.
func (r *Repairer) WatchSecrets(ctx context.Context) error {
	changed := loop.NewSignal()
	raise := func(_, _ client.Object) { changed.Raise() }
	if err := r.Cluster.OnChange(ctx, kube.SecretMetadata(), raise); err != nil {
		return err
	}
	go r.View.Follow(ctx, func(*live.State) { changed.Raise() })
	bulk.Repeat(ctx, changed, r.Log, func(ctx context.Context) (failure error) {
		for _, channel := range everyChannel(r.View.State()) {
			if err := r.repairSecrets(ctx, channel); err != nil && failure == nil {
				//nolint:errorlint // Wrapped, a missing Repository would pass for a lost race.
				failure = fmt.Errorf("in Repository %s, %v", channel.Repository, err)
			}
		}
		return failure
	})
	return nil
}

func (r *Repairer) repairSecrets(ctx context.Context, channel *live.Channel) (failure error) {
	if channel.Owned == nil {
		return nil
	}
	for _, secret := range channel.Owned.Secrets {
		if sops.IsStored(ctx, r.Cluster, secret) {
			continue
		}
		var repository v1.Repository
		if err := r.Cluster.Cache.Get(ctx, channel.Repository, &repository); err != nil {
			return err
		}
		failure = cmp.Or(failure, r.Preparer.StoreSecrets(ctx, &repository, secret))
	}
	return failure
}
