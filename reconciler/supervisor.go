package reconciler

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/deletion"
	"gitfn.dev/gitfn/reconciler/internal/deploy"
	"gitfn.dev/gitfn/reconciler/internal/follow"
	"gitfn.dev/gitfn/reconciler/internal/load"
	"gitfn.dev/gitfn/reconciler/internal/report"
	"gitfn.dev/gitfn/reconciler/internal/target"
	typed "gitfn.dev/gitfn/specs/client"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// supervisor keeps one worker for each Repository. The zero value is ready.
type supervisor struct {
	workers loop.Workers[types.NamespacedName, *worker]
	// listed says that each Repository has had a worker. wasReady stays true once it is.
	listed, wasReady atomic.Bool
}

// run follows the Repositories, and cleans up after deleted ones, until ctx ends.
func (v *supervisor) run(ctx context.Context, s *shared) error {
	clients, err := typed.New(s.REST)
	if err != nil {
		return err
	}
	cleaner := &deletion.Cleaner{
		Cluster: s.Cluster, Repositories: clients.Repositories(""),
		InUse: v.workers.Busy, Changed: loop.NewSignal(), Log: s.Log,
		Forget: func(key types.NamespacedName) error {
			s.metrics.Forget(key)
			return s.settings.RemoveCaches(key)
		},
	}
	changed := loop.NewSignal()
	// No worker runs yet, so no status changes before RecordEvents has seen it.
	if err := errors.Join(
		s.Cluster.OnChange(ctx, &v1.Repository{}, func(before, after client.Object) {
			cleaner.Observe(before, after)
			changed.Raise()
		}),
		v.forwardChanges(ctx, s),
		report.RecordEvents(ctx, s.Cluster),
		s.Metrics.Register(report.Gauges(s.Cluster)),
	); err != nil {
		return err
	}
	defer v.workers.Wait()
	defer loop.Background(ctx, cleaner.Run)()
	loop.Reconcile(ctx, changed, time.Minute, func() error {
		var repositories v1.RepositoryList
		err := s.Cluster.Cache.List(ctx, &repositories)
		if err == nil {
			v.sync(ctx, s, repositories.Items, cleaner.Changed)
		} else if ctx.Err() == nil {
			s.Log.Warn("cannot list the Repositories; trying again", "error", err)
		}
		return err
	})
	return nil
}

// sync leaves one worker for each Repository. A worker knows one generation of the spec, so an
// edit starts a new one. It waits for none to stop: one that is stuck must hold up no other.
func (v *supervisor) sync(ctx context.Context, s *shared, all []v1.Repository, cleanUp loop.Signal) {
	before := v.workers.All()
	for i := range all {
		repository := &all[i]
		key := client.ObjectKeyFromObject(repository)
		if w := before[key]; w != nil && w.isFor(repository) {
			w.production.Ask(target.RequestsOf(repository))
		} else {
			w = newWorker(s, repository)
			v.workers.Start(ctx, key, w, w.run)
		}
		delete(before, key)
	}
	for key := range before {
		stopped := v.workers.Stop(key)
		go func() {
			<-stopped
			cleanUp.Raise()
		}()
	}
	v.listed.Store(true)
	cleanUp.Raise()
}

// forwardChanges tells every pipeline of what can change the outcome of its commit.
func (v *supervisor) forwardChanges(ctx context.Context, s *shared) error {
	tell := func(what func(*pipeline)) {
		for _, w := range v.workers.All() {
			w.each(what)
		}
	}
	go s.View.Follow(ctx, func(*live.State) { tell(func(p *pipeline) { p.recheck.Raise() }) })
	onSecret := func(before, after client.Object) {
		key := client.ObjectKeyFromObject(cmp.Or(after, before))
		tell(func(p *pipeline) {
			if follow.IsAccess(p.target.Repository, key) {
				p.follower.FetchNow.Raise()
			}
			p.deployer.NoteSecret(key)
		})
	}
	onDeletion := func(_, after client.Object) {
		if after == nil {
			tell(func(p *pipeline) { p.deployer.NoteDeletion() })
		}
	}
	return errors.Join(
		s.Cluster.OnChange(ctx, kube.SecretMetadata(), onSecret),
		s.Cluster.OnChange(ctx, &v1.FunctionVersion{}, onDeletion),
		s.Cluster.OnChange(ctx, deploy.ReleaseMetadata(), onDeletion),
	)
}

// ready reports whether each Repository has ended its first sync or serves its
// stored Release. It stays true: a new Repository must not make gitfn unready.
func (v *supervisor) ready() bool {
	ready := v.listed.Load()
	for _, w := range v.workers.All() {
		ready = ready && w.production.status.Ready()
	}
	if ready {
		v.wasReady.Store(true)
	}
	return v.wasReady.Load()
}

// reader is a load.Lookup.
func (v *supervisor) reader(repository types.NamespacedName) *load.Reader {
	if w, ok := v.workers.Get(repository); ok {
		return w.production.evaluator.Reader
	}
	return nil
}

// warn sets a Repository's one warning on a topic, until that is set to "" or the Repository is edited.
func (v *supervisor) warn(repository types.NamespacedName, topic, warning string) {
	if w, ok := v.workers.Get(repository); ok {
		w.production.status.Warn(topic, warning)
	}
}
