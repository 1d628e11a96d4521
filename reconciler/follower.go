package reconciler

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	localInterval  = time.Second
	remoteInterval = 5 * time.Second
	// startPatience is how long a reconciler that has just started waits for the routers.
	startPatience = 5 * time.Second
)

// follower follows one generation of one Repository. One goroutine fetches, and
// for each new commit starts another that deploys it, so that a slow build never
// delays the commit that replaces it.
type follower struct {
	*reconciler
	repository *v1.Repository
	key        types.NamespacedName
	log        *slog.Logger
	report     *report
	// cancel tells the follower to stop, and stop also waits until it has.
	cancel, stop func()
	// preview is set if it follows a preview's branch, for the Repository's own follower.
	preview *v1.ChannelPreview
	// previews holds those followers, by branch. Only the fetching goroutine replaces the map.
	previews atomic.Pointer[map[string]*follower]

	source   atomic.Pointer[source.Source]
	requests atomic.Pointer[requests]
	// fetchNow wakes the fetching goroutine. recheck has the deploying one look at what has
	// changed around it, and retryNow ends its backoff.
	fetchNow, recheck, retryNow kube.Signal
	// headWanted wakes the fetching goroutine too, and takes the channel for what it then finds.
	headWanted chan chan<- *source.Commit
	// lost is set when a Release or a FunctionVersion has been deleted, which the live commit may need.
	lost atomic.Bool
	// changedSecrets holds the keys of the Secrets whose change the deployment has yet to look at.
	// It is nil while there is no deployment.
	changedSecrets atomic.Pointer[sync.Map]

	// hooked is the last push to its ref that a webhook has told of since the last flip.
	hooked atomic.Pointer[hookedPush]

	// lifetime ends when the follower is stopped.
	lifetime context.Context

	opener
	// cache is the folder for its copy of a remote source.
	cache string

	// Only the deploying goroutine uses these, and there is one at a time.
	loader specs.Loader
	batch  *prepare.Batch
	// channel is the Channel as last read or written, or nil if it must be read.
	channel *v1.Channel
	// stored holds the archives of the live commit that are known to be in storage.
	stored map[v1.Checksum]bool
}

// requests is what commands have asked for, through annotations.
type requests struct{ sync, retry, approve, rollback string }

func (r *reconciler) newFollower(repository *v1.Repository) *follower {
	f := &follower{
		reconciler: r, repository: repository.DeepCopy(), key: client.ObjectKeyFromObject(repository),
		fetchNow: kube.NewSignal(), recheck: kube.NewSignal(), retryNow: kube.NewSignal(),
		headWanted: make(chan chan<- *source.Commit), opener: opener{closeSource: func() {}, recalled: make(chan struct{})},
	}
	f.cache = r.cacheDir(f.key)
	f.log = r.Log.With("repository", f.key.String())
	f.report = newReport(f.repository)
	f.previews.Store(&map[string]*follower{})
	return f
}

func requestsOf(annotations map[string]string) requests {
	return requests{annotations[v1.SyncAnnotation], annotations[v1.RetryAnnotation], annotations[v1.ApproveAnnotation], annotations[v1.RollbackAnnotation]}
}

func (f *follower) ask(asked requests) {
	if before := f.requests.Swap(&asked); before != nil && *before != asked {
		f.fetchNow.Raise()
		f.retryNow.Raise()
		f.checkStorage.Raise()
	}
}

// start has the follower begin once its predecessor, which can be nil, has stopped.
func (f *follower) start(ctx context.Context, predecessor *follower) {
	ctx, cancel := context.WithCancel(ctx)
	f.lifetime, f.cancel = ctx, cancel
	wait := kube.Background(ctx, func(ctx context.Context) {
		if predecessor != nil {
			predecessor.stop()
			predecessor = nil // Or each generation would keep all those before it in memory.
		}
		var wg sync.WaitGroup
		if f.preview == nil {
			wg.Go(func() { f.report.publish(ctx, f.Cluster, f.previewStatuses, f.log) })
		}
		f.batch = f.preparer.NewBatch(ctx)
		f.follow(ctx)
		wg.Wait()
	})
	f.stop = sync.OnceFunc(func() {
		cancel()
		wait()
		f.opening.Lock()
		defer f.opening.Unlock()
		f.closeSource()
	})
}

func (f *follower) follow(ctx context.Context) {
	if !f.resume(ctx) {
		return
	}
	suspended := f.repository.Spec.Suspend
	if suspended {
		// A rollback must not wait for git.
		defer kube.Background(ctx, f.rest)()
	}
	defer f.stopPreviews()
	f.resumePreviews(ctx)

	stopDeploy := func() {}
	defer func() { stopDeploy() }()
	type attempt struct {
		revision, retry    string
		approved, promoted bool
	}
	var current attempt
	var seen *sighting
	var failures kube.Backoff
	var answer chan<- *source.Commit
	for {
		asked, noticed := *f.requests.Load(), time.Now()
		var commit *source.Commit
		var err error
		if !suspended || f.repository.Spec.Previews != nil {
			commit, err = f.fetch(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		pause, backoff := f.interval(), time.Duration(0)
		if err != nil {
			backoff = failures.Next(10 * pause)
		} else {
			failures = kube.Backoff{}
		}
		if commit != nil && !suspended {
			seen = f.sight(seen, commit.Revision, noticed)
			approval := api.Approval(f.repository, commit.Revision)
			promoted := asked.approve == approval+api.AndPromotion
			if f.report.isRolling() { // A retry is then meant for a preview, and must not undo the steps so far.
				current.retry = asked.retry
			}
			if next := (attempt{commit.Revision, asked.retry, promoted || asked.approve == approval, promoted}); next != current {
				stopDeploy()
				f.report.begin(commit.Revision)
				d := &deployment{
					follower: f, commit: commit, approved: next.approved, promoted: promoted,
					retried: next.revision == current.revision, noticed: noticed, sighting: seen,
				}
				current, stopDeploy = next, kube.Background(ctx, d.run)
			}
		}
		f.syncPreviews(ctx, asked)
		if answer != nil {
			answer <- commit
			answer = nil
		}
		if !suspended && f.report.fetched(asked, err) {
			f.logFetch(err)
		}
		poll := time.After(max(pause, backoff))
		if !errors.Is(err, source.ErrEmpty) && !source.IsLocal(f.repository.Spec.URL) {
			kube.Sleep(ctx, min(backoff, remoteInterval)) // However many nudges come, a failing server gets a rest.
		}
		if f.preview != nil && err == nil {
			poll = nil // One poll for all branches is enough.
		}
		select {
		case <-f.fetchNow:
		case answer = <-f.headWanted:
		case <-poll:
		case <-ctx.Done():
			return
		}
	}
}

// resume finds the Repository's Channel and waits until what it holds serves.
// That needs no git, so gitfn serves with its source gone.
func (f *follower) resume(ctx context.Context) bool {
	for backoff := (kube.Backoff{}); ; {
		err := f.resumeOnce(ctx)
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		f.log.Warn("cannot find out what serves; trying again", "error", err)
		kube.Sleep(ctx, backoff.Next(prepare.MaxBackoff))
	}
}

func (f *follower) resumeOnce(ctx context.Context) error {
	if err := f.reopenChannel(ctx); err != nil {
		return err
	}
	f.recall()
	state, err := f.awaitView(ctx)
	if err != nil {
		return err
	}
	seen := state.Channel(f.channel.Name)
	if seen.Err != nil {
		f.log.Warn("the stored release cannot be read; the next sync replaces it", "error", seen.Err)
	}
	if seen.Live == nil {
		return nil
	}
	// Being ready should mean that requests are answered. But a router that is stuck
	// must not keep a rollback or a new commit from the others.
	if seen.Err == nil && !f.Ready() {
		waiting, cancel := context.WithTimeout(ctx, startPatience)
		defer cancel()
		if err := f.confirm(waiting); err != nil && ctx.Err() == nil {
			f.log.Warn("going on without the routers", "error", err)
		}
	}
	f.log.Info(short(seen.Live.Revision) + " serves, from the stored release")
	f.report.serving(seen.Live.Revision)
	f.reportUngranted(seen)
	return nil
}

func (f *follower) interval() time.Duration {
	if opened := f.source.Load(); opened != nil && opened.Local() {
		return f.repository.Spec.Interval.Or(localInterval)
	}
	return f.repository.Spec.Interval.Or(remoteInterval)
}

// fetch returns the source's head.
func (f *follower) fetch(ctx context.Context) (*source.Commit, error) {
	opened, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	before := opened.Following()
	commit, err := opened.Head(ctx)
	if opened.Following() != before {
		f.recheck.Raise() // To have it saved, even if the commit is the same.
	}
	f.report.remark("branch", opened.PassedOver())
	return commit, err
}

func (f *follower) logFetch(err error) {
	switch {
	case err == nil:
		f.log.Info("the source answers")
	case errors.Is(err, source.ErrEmpty):
		f.log.Info(err.Error())
	default:
		f.log.Warn("cannot fetch: " + err.Error())
	}
}
