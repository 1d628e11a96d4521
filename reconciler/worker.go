package reconciler

import (
	"context"
	"sync/atomic"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/preview"
	"gitfn.dev/gitfn/reconciler/internal/rollback"
	"gitfn.dev/gitfn/reconciler/internal/target"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// worker runs one generation of one Repository: its production, its previews and its rollbacks.
type worker struct {
	shared     *shared
	production *pipeline
	previews   *preview.Set[*pipeline]
	rollbacks  *rollback.Rollbacks
	// nextSync is the first of production's syncs that has yet to begin.
	nextSync atomic.Pointer[syncResult]
}

// syncResult has the head that a sync has found, or "", once done is closed.
type syncResult struct {
	head string
	done chan struct{}
}

func newWorker(s *shared, repository *v1.Repository) *worker {
	statusChanged := loop.NewSignal()
	connect := func(t *target.Target, asked target.Requests) *pipeline {
		return newPipeline(s, t, asked, statusChanged)
	}
	p := connect(s.settings.Production(repository, s.Log), target.RequestsOf(repository))
	w := &worker{
		shared: s, production: p,
		previews: &preview.Set[*pipeline]{
			Production: p.target, Status: p.status, NewWorker: connect,
			Cluster: s.Cluster, View: s.View, Hosts: &s.hosts,
		},
		rollbacks: &rollback.Rollbacks{
			Reader: p.evaluator.Reader, View: s.View, Preparer: s.preparer, Repairer: s.repairer,
			Channel: p.channel, Status: p.status,
			Asked: p.requests, NewRequest: p.newRequest, Recheck: p.recheck,
		},
	}
	w.nextSync.Store(&syncResult{done: make(chan struct{})})
	return w
}

func (w *worker) isFor(repository *v1.Repository) bool {
	own := w.production.target.Repository
	return own.UID == repository.UID && own.Generation == repository.Generation
}

func (w *worker) run(ctx context.Context) {
	p := w.production
	p.follower.EndWith(ctx)
	defer p.close()
	defer loop.Background(ctx, func(ctx context.Context) {
		p.status.Publish(ctx, w.shared.Cluster, w.previews.Statuses)
	})()
	if p.deployer.Resume(ctx, w.shared.isReady) != nil {
		return
	}
	if p.target.Repository.Spec.Suspend {
		// It has a goroutine of its own, as a rollback must not wait for git.
		defer loop.Background(ctx, w.rollbacks.Run)()
	}
	w.previews.Resume(ctx, p.requests())
	defer w.previews.Close()
	p.follower.Poll(ctx, func() error {
		result := w.nextSync.Swap(&syncResult{done: make(chan struct{})})
		defer close(result.done)
		return p.sync(ctx, func(head string, asked target.Requests) {
			result.head = head
			w.previews.Sync(ctx, p.follower.Source(), asked)
		})
	})
}

// syncNow returns the head once a fetch has ended that began after the call, or else "".
func (w *worker) syncNow(ctx context.Context) string {
	result := w.nextSync.Load()
	w.production.follower.FetchNow.Raise()
	select {
	case <-result.done:
		return result.head
	case <-w.production.follower.Lifetime.Done():
	case <-ctx.Done():
	}
	return ""
}

// each calls do with production's pipeline, and with that of each preview.
func (w *worker) each(do func(*pipeline)) {
	do(w.production)
	for _, p := range w.previews.Workers() {
		do(p)
	}
}
