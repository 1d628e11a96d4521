package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/runtime/internal/backend"
)

const (
	// statusLag is how long a kubelet can take to report the end of a container.
	statusLag = 3 * time.Second
	// leastGrace is the shortest. With 0, the pod would vanish while it still runs.
	leastGrace = time.Second
)

// instance is one pod.
type instance struct {
	backend *Backend
	key     types.NamespacedName
	term    context.Context
	// secret is the key that the tokens of its fetcher are derived from.
	secret string
	// ended is done once the runtime or the fetcher has exited, or the term is over.
	ended         context.Context
	end           context.CancelFunc
	changed       kube.Signal
	leaving, done chan struct{}
	// output counts the reader of the pod's log.
	output sync.WaitGroup

	// parked is when a Start for template gave up waiting for a node. Both are under the backend's lock.
	parked   time.Time
	template backend.Template

	mu  sync.Mutex
	pod *corev1.Pod
	// address stays when the pod gives up its IP.
	address       string
	gone, evicted bool
	err           error
}

// track makes an instance. The caller holds the lock, and shows it its pod.
func (b *Backend) track(key types.NamespacedName) *instance {
	i := &instance{backend: b, key: key, term: b.term, secret: b.config.Token, changed: kube.NewSignal(), leaving: make(chan struct{}), done: make(chan struct{})}
	i.ended, i.end = context.WithCancel(b.term)
	b.instances[key] = i
	context.AfterFunc(i.ended, i.finish)
	return i
}

// observe takes in the pod as the API server has it, or last had it.
func (i *instance) observe(pod *corev1.Pod, gone bool) {
	disruption, exit := whyDisrupted(pod), whyEnded(pod)
	if gone {
		disruption = cmp.Or(disruption, errDeleted)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.pod, i.gone = pod, gone
	if pod.Status.PodIP != "" {
		i.address = i.backend.address(pod)
	}
	if cause := cmp.Or(disruption, exit); cause != nil {
		i.leave(cause, disruption != nil)
	}
	if gone || exit != nil {
		i.end()
	}
	i.changed.Raise()
}

// leave records the first cause. The caller holds the lock.
func (i *instance) leave(cause error, evicted bool) {
	if i.err == nil {
		i.err, i.evicted = cause, evicted
		close(i.leaving)
	}
}

// whyEnded says how an instance's pod stopped working, or is nil if it has not.
func whyEnded(pod *corev1.Pod) error {
	if err := howExited(pod, runtimeContainer); errors.Is(err, errOutOfMemory) {
		return fmt.Errorf("%w; raise resources.limits.memory", err)
	} else if err != nil {
		return err
	}
	if err := howExited(pod, fetcherContainer); err != nil {
		return fmt.Errorf("the fetcher ended: %w", err)
	}
	if pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
		return nil
	}
	for _, container := range pod.Spec.InitContainers {
		if err := howExited(pod, container.Name); err != nil && err.Error() != "exit status 0" {
			return fmt.Errorf("container %s: %w", container.Name, err)
		}
	}
	return errors.New("the pod has ended")
}

// finish removes what is left of an instance that has ended.
func (i *instance) finish() {
	if i.term.Err() != nil {
		return
	}
	i.mu.Lock() // No reader starts after the end, and this waits for one that is starting.
	gone := i.gone
	i.mu.Unlock()
	i.output.Wait()
	close(i.done)
	if !gone {
		i.remove(i.term, leastGrace)
	}
	b := i.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.instances[i.key] == i {
		delete(b.instances, i.key)
	}
}

// remove deletes the pod, and tries until that has worked or ctx ends.
func (i *instance) remove(ctx context.Context, grace time.Duration) {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(max(grace, leastGrace).Round(time.Second).Seconds()))}
	for backoff := (kube.Backoff{}); ctx.Err() == nil; {
		callCtx, cancel := context.WithTimeout(ctx, apiTimeout)
		err := i.backend.core.Pods(i.key.Namespace).Delete(callCtx, i.key.Name, options)
		cancel()
		if apierrors.IsNotFound(err) {
			i.observe(i.latest(), true)
			return
		} else if err == nil {
			return
		}
		i.backend.log.Debug("cannot delete a pod yet", "pod", i.key.String(), "error", err)
		kube.Sleep(ctx, backoff.Next(5*time.Second))
	}
}

// discard ends an instance that has no request to finish.
func (i *instance) discard() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.leave(errDeleted, false)
	i.end()
}

func (i *instance) latest() *corev1.Pod {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.pod
}

// Stop leaves the killing to the kubelet. If that or the API server is away, the
// instance counts as gone all the same, and the deletion goes on in the background.
func (i *instance) Stop(ctx context.Context) {
	grace := time.Duration(evictionGrace) * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		grace = time.Until(deadline)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(i.ended, cancel)()
	if i.ended.Err() == nil {
		i.remove(ctx, grace)
	}
	<-ctx.Done()

	killing, cancel := context.WithTimeout(i.ended, leastGrace+statusLag)
	defer cancel()
	i.remove(killing, leastGrace)
	<-killing.Done()
	i.discard()
}

func (i *instance) Leaving() <-chan struct{} { return i.leaving }
func (i *instance) Done() <-chan struct{}    { return i.done }

func (i *instance) Evicted() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.evicted
}

func (i *instance) Err() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.err
}
