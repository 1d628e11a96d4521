// Package trigger is what all event sources share: follow the live view, keep
// one worker for each trigger, and deliver its work through the router.
//
// A worker belongs to a name, not to a commit or a spec. It is told of edits
// and of removal, and is never cancelled for them, so its calls run on. All
// methods are safe for concurrent use.
package trigger

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Worker looks after one trigger.
type Worker interface {
	// Run returns once it has tidied up, after ctx has ended or the trigger has
	// gone. If the trigger is back by then, a new Worker follows.
	Run(ctx context.Context)
}

// Frame keeps a Worker for each live trigger of one kind. Set its exported fields.
type Frame[T v1.Trigger, W Worker] struct {
	// Triggers picks the kind from a Group.
	Triggers func(*live.Group) []T
	// Cluster, if set, gets what the workers Report.
	Cluster *kube.Cluster
	// NewWorker must not block.
	NewWorker func(*Handle[T]) W

	// mu keeps a worker from ending while apply gives it a trigger that has come back.
	mu      sync.Mutex
	workers loop.Workers[types.NamespacedName, slot[T, W]]
	// unread is set while a Channel's triggers are unknown.
	unread atomic.Bool
}

type slot[T v1.Trigger, W Worker] struct {
	handle *Handle[T]
	worker W
}

// Handle is a worker's view of its trigger.
type Handle[T v1.Trigger] struct {
	// Key is the trigger's name, and in a preview its v1.PreviewKey.
	Key types.NamespacedName
	// InPreview says that the trigger has no object, and must share no position with production's.
	InPreview bool
	// Changed is raised when the trigger is edited, goes or comes back.
	Changed loop.Signal

	unread   *atomic.Bool
	binding  atomic.Pointer[binding[T]]
	problem  atomic.Pointer[string]
	covers   atomic.Pointer[func(T) bool]
	reported loop.Signal
}

// binding is a trigger in one State.
type binding[T v1.Trigger] struct {
	// trigger stays as it was last seen when it is no longer live.
	trigger T
	live    bool
	target  Target
}

// Trigger returns the trigger and whether it is live. If it is not, it returns the trigger as it
// was last seen, or nil if it never was.
func (h *Handle[T]) Trigger() (trigger T, live bool) {
	b := h.binding.Load()
	return b.trigger, b.live
}

// Target returns where the trigger's calls go. It is zero if the trigger was never seen.
func (h *Handle[T]) Target() Target { return h.binding.Load().target }

// Gone reports whether the trigger is known not to exist. It is not known while
// a Release cannot be read; Changed is not raised when that ends.
func (h *Handle[T]) Gone() bool { return !h.binding.Load().live && !h.unread.Load() }

// Run follows the view until ctx ends, and then waits for the workers. Each of
// leftovers gets a Worker even if its trigger is not live, to tidy up after it.
func (f *Frame[T, W]) Run(ctx context.Context, view live.Follower, leftovers []types.NamespacedName) {
	view.Follow(ctx, func(state *live.State) {
		bindings := f.bind(state)
		for _, key := range leftovers {
			if bindings[key] == nil {
				bindings[key] = &binding[T]{}
			}
		}
		leftovers = nil
		f.apply(ctx, bindings)
	})
	f.workers.Wait()
}

// Worker returns the Worker that a name has now, if any.
func (f *Frame[T, W]) Worker(key types.NamespacedName) (worker W, ok bool) {
	s, ok := f.workers.Get(key)
	return s.worker, ok
}

func (f *Frame[T, W]) bind(state *live.State) map[types.NamespacedName]*binding[T] {
	f.unread.Store(state.Incomplete())
	groups := state.Serving()
	for _, channel := range state.Previews {
		if channel.Preview.Triggers && channel.Live != nil {
			groups = append(groups, channel.Live)
		}
	}

	bindings := map[types.NamespacedName]*binding[T]{}
	for _, group := range groups {
		for _, trigger := range f.Triggers(group) {
			b, key := &binding[T]{trigger: trigger, live: true}, client.ObjectKeyFromObject(trigger)
			b.target = Target{Owner: state.WorkOwner(group, trigger), Ref: trigger.Target()}
			if channel := state.Channel(group.Channel); channel != nil {
				b.target.Channel, b.target.Sequence = group.Channel, channel.Sequence
				if channel.Preview != nil {
					key = v1.PreviewKey(key, group.Channel)
				}
			}
			bindings[key] = b
		}
	}
	return bindings
}

func (f *Frame[T, W]) apply(ctx context.Context, bindings map[types.NamespacedName]*binding[T]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	running := f.workers.All()
	for key, s := range running {
		was, is := s.handle.binding.Load(), bindings[key]
		if is == nil {
			is = &binding[T]{trigger: was.trigger, target: was.target}
			if !s.handle.InPreview { // A preview's last calls must not reach production.
				is.target.Channel, is.target.Sequence = "", 0
			}
		}
		s.handle.binding.Store(is)
		edited := any(is.trigger) != any(was.trigger) &&
			!equality.Semantic.DeepEqual(is.trigger, was.trigger)
		if is.live != was.live || edited {
			s.handle.Changed.Raise()
			s.handle.reported.Raise()
		}
	}
	for key, b := range bindings {
		if _, ok := running[key]; !ok {
			handle := &Handle[T]{
				Key: key, InPreview: v1.IsPreviewKey(key), Changed: loop.NewSignal(),
				reported: loop.NewSignal(), unread: &f.unread,
			}
			handle.binding.Store(b)
			f.start(ctx, handle)
		}
	}
}

// start gives a trigger a new Worker. The caller must hold f.mu.
func (f *Frame[T, W]) start(ctx context.Context, handle *Handle[T]) {
	worker := f.NewWorker(handle)
	f.workers.Start(ctx, handle.Key, slot[T, W]{handle, worker}, func(working context.Context) {
		if f.Cluster != nil && !handle.InPreview {
			defer loop.Background(working, func(ctx context.Context) { handle.publish(ctx, f.Cluster) })()
		}
		worker.Run(working)
		f.mu.Lock()
		defer f.mu.Unlock()
		if _, live := handle.Trigger(); live && ctx.Err() == nil {
			f.start(ctx, handle)
		} else {
			f.workers.Stop(handle.Key)
		}
	})
}
