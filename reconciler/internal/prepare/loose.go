package prepare

import (
	"context"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// MaxBackoff is the longest pause before a failure of the platform is retried.
const MaxBackoff = 15 * time.Second

// settleTime is how long a burst of edits must pause before its last is prepared.
// Without it, each edit would cost an instance.
const settleTime = 250 * time.Millisecond

// Loose prepares the versions of loose Functions, each by itself.
type Loose struct {
	preparer *Preparer
	changed  func()
	slots    chan struct{}

	tasks loop.Workers[types.NamespacedName, *looseTask]
	// mu guards the Progress of each task.
	mu sync.Mutex
}

// Progress is how far the wanted version of a loose Function has come.
type Progress struct {
	Version string
	Ready   bool
	// Err is the last failure. Unless it is a rejection, a retry follows.
	Err error
}

type looseTask struct {
	Progress
	began time.Time
}

// NewLoose returns a Loose that calls changed whenever there is Progress.
func (p *Preparer) NewLoose(changed func()) *Loose {
	return &Loose{preparer: p, changed: changed, slots: make(chan struct{}, workers)}
}

// Sync starts the work that the wanted Functions need, cancels all other work,
// and returns the Progress of each. The work ends with ctx.
func (l *Loose) Sync(ctx context.Context, wanted []release.Definition) map[types.NamespacedName]Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	progress, unready := map[types.NamespacedName]Progress{}, sets.New[types.NamespacedName]()
	for _, definition := range wanted {
		key, version := client.ObjectKeyFromObject(definition.Function), definition.Version(nil)
		serving := definition.Function.Status.Version
		if version.Name == serving && l.preparer.Built(ctx, serving) {
			progress[key] = Progress{Version: serving, Ready: true}
			continue
		}
		t, ok := l.tasks.Get(key)
		if !ok || t.Version != version.Name {
			var pause time.Duration
			if ok && time.Since(t.began) < settleTime {
				pause = settleTime
			}
			t = &looseTask{Progress{Version: version.Name}, time.Now()}
			job := Job{
				Version: version, Limits: definition.Limits(), Environment: &definition.Environment.Spec,
				Replaces: serving, Load: Always,
			}
			l.tasks.Start(ctx, key, t, func(ctx context.Context) {
				if loop.Sleep(ctx, pause) {
					l.run(ctx, t, definition.Archive(), job)
				}
			})
		}
		progress[key] = t.Progress
		unready.Insert(key)
	}
	l.tasks.Keep(unready.Has)
	return progress
}

func (l *Loose) run(ctx context.Context, t *looseTask, archive *v1.Archive, job Job) {
	_ = loop.Retry(ctx, MaxBackoff, func() error { // The last error is in t.
		err := l.prepare(ctx, archive, job)
		l.mu.Lock()
		t.Ready, t.Err = err == nil, err
		l.mu.Unlock()
		l.changed()
		if wire.IsRejection(err) {
			return nil
		}
		return err
	})
}

func (l *Loose) prepare(ctx context.Context, archive *v1.Archive, job Job) error {
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(archive.Literal) > 0 {
		checksum := v1.ChecksumOf(archive.Literal)
		if checksum != job.Version.Spec.Code.Checksum {
			return wire.Reject("the literal's checksum is %s; "+
				"correct the Package's checksum, or leave it out", checksum.Sum)
		}
		if err := l.preparer.Store(ctx, map[v1.Checksum]func(io.Writer) error{checksum: Bytes(archive.Literal)}); err != nil {
			return err
		}
	}
	return l.preparer.Prepare(ctx, job).Err
}
