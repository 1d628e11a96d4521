// Package bulk brings many objects up to date in passes. A pass compares the cache with
// what should be, and makes the writes that are missing.
package bulk

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/release"
)

const (
	// Writers is how many writes are in flight at once.
	Writers = 16
	// passPause keeps a storm of edits from turning into a storm of passes.
	passPause  = 25 * time.Millisecond
	maxBackoff = 30 * time.Second
)

// Repeat makes a pass now, whenever changed is raised, and after one that fails, until ctx ends.
func Repeat(
	ctx context.Context, changed loop.Signal, log *slog.Logger, pass func(context.Context) error,
) {
	var logged string
	loop.Reconcile(ctx, changed, maxBackoff, func() error {
		defer loop.Sleep(ctx, passPause)
		err := pass(ctx)
		lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
		if err == nil {
			logged = ""
		} else if !lostRace && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			log.Warn("cannot mirror an object; functions serve on", "error", err)
		}
		return err
	})
}

// Write changes one object, and returns the API server's answer, or nil after a deletion.
type Write func(context.Context) (client.Object, error)

// WriteAll tries every write, and returns the first error.
func WriteAll(ctx context.Context, cluster *kube.Cluster, writes []Write) error {
	var mu sync.Mutex
	newest := map[string]client.Object{} // By kind.
	var group errgroup.Group
	group.SetLimit(Writers)
	for _, write := range writes {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
			defer cancel()
			written, err := write(ctx)
			if err == nil && written != nil {
				mu.Lock()
				defer mu.Unlock()
				kind := release.ID(written).Kind
				if newest[kind] == nil || kube.OlderThan(newest[kind], written) {
					newest[kind] = written
				}
			}
			return err
		})
	}
	err := group.Wait()
	// The next pass reads the cache, and would repeat the writes that it does not
	// show yet. That is only wasteful, so the wait is short.
	for _, written := range newest {
		cached := written.DeepCopyObject().(client.Object)
		isCached := func(ctx context.Context) (bool, error) {
			found := cluster.Cache.Get(ctx, client.ObjectKeyFromObject(written), cached) == nil
			return found && !kube.OlderThan(cached, written), nil
		}
		_ = wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, time.Second, true, isCached)
	}
	return err
}
