package pod

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/tools/cache"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// apiTimeout bounds one call to the API server.
	apiTimeout = 10 * time.Second
	// sweepEvery is how often pods that belong to no instance are looked for.
	sweepEvery = 30 * time.Second
)

// Backend starts instances as pods. It is a backend.Remote.
type Backend struct {
	config Config
	core   corev1client.CoreV1Interface
	owner  metav1.OwnerReference
	log    *slog.Logger
	// transport reaches the fetchers.
	transport http.RoundTripper
	// address returns where a running pod's fetcher listens.
	address func(*corev1.Pod) string
	// version reads a FunctionVersion.
	version func(ctx context.Context, name string) (*v1.FunctionVersion, error)
	tokens  wire.PodTokens

	// applyPolicy writes a namespace's NetworkPolicy.
	applyPolicy func(ctx context.Context, namespace string) error
	// connects reports whether an address takes a TCP connection.
	connects func(address string) bool
	// refusedFirewall holds, by namespace, when a pod was admitted only without its firewall.
	refusedFirewall sync.Map
	// exposed holds the namespaces whose last Fission image took a connection from here.
	exposed sync.Map

	mu sync.Mutex
	// term lasts from Adopt until its context ends. Outside one, the pods are another poolmgr's.
	term      context.Context
	instances map[types.NamespacedName]*instance
}

var _ backend.Remote = (*Backend)(nil)

// New returns a Backend, which touches no pod before Adopt.
func New(ctx context.Context, config Config) (*Backend, error) {
	if config.FetcherImage == "" {
		return nil, errors.New("the fetcher has no image; set FETCHER_IMAGE")
	}
	core, err := config.coreClient()
	if err != nil {
		return nil, err
	}
	owner, err := config.controller(ctx)
	if err != nil {
		return nil, err
	}
	b := newBackend(config, core, owner)
	b.connects = connects
	if config.NetworkPolicies {
		networking, err := networkingclient.NewForConfig(config.unthrottled())
		if err != nil {
			return nil, err
		}
		b.applyPolicy = func(ctx context.Context, namespace string) error {
			policy := networkPolicy(namespace, config.Cluster.Namespace, owner)
			_, err := networking.NetworkPolicies(namespace).Apply(ctx, policy, metav1.ApplyOptions{FieldManager: "gitfn", Force: true})
			return err
		}
	}
	return b, nil
}

func newBackend(config Config, core corev1client.CoreV1Interface, owner metav1.OwnerReference) *Backend {
	return &Backend{
		config: config, core: core, owner: owner, log: cmp.Or(config.Log, slog.Default()),
		transport: &http.Transport{
			DialContext: (&net.Dialer{
				Timeout:         askTimeout,
				KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
			}).DialContext,
			// A new connection tells at once that a pod has gone, and leaves nothing behind.
			DisableKeepAlives: true,
		},
		address:     fetcherAddress,
		version:     config.readVersion,
		applyPolicy: func(context.Context, string) error { return nil },
		connects:    func(string) bool { return false },
	}
}

// fetcherAddress serves for builds too, whose port is the same.
func fetcherAddress(pod *corev1.Pod) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(podapi.Port))
}

// Adopt implements backend.Remote. It waits for the API server.
func (b *Backend) Adopt(ctx context.Context) ([]backend.Found, error) {
	b.mu.Lock()
	b.term, b.instances = ctx, map[types.NamespacedName]*instance{}
	b.mu.Unlock()
	pods, err := b.watch(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var found []backend.Found
	var asking errgroup.Group
	asking.SetLimit(256)
	for _, i := range b.untracked(pods, time.Time{}) {
		asking.Go(func() error {
			f, err := i.identify()
			i.renewToken(f.Version)
			if err != nil {
				b.log.Debug("cannot adopt a pod", "pod", i.key.String(), "cause", err)
				// One that is being deleted closes its port while it finishes its requests.
				if i.latest().DeletionTimestamp == nil {
					i.discard()
				}
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			found = append(found, f)
			return nil
		})
	}
	_ = asking.Wait()
	go wait.Until(func() { b.sweep(pods) }, sweepEvery, ctx.Done())
	return found, ctx.Err()
}

// watch returns the instances' pods, and tells each instance of changes to its own.
// It is begun anew for each term, as a standby's watch could be far behind.
func (b *Backend) watch(ctx context.Context) (cache.Store, error) {
	pods, selector := b.core.Pods(metav1.NamespaceAll), roleLabel+"="+instanceRole
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Pod{},
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.LabelSelector, options.ResourceVersion = selector, ""
				return pods.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.LabelSelector = selector
				return pods.Watch(ctx, options)
			},
		}, b.core),
		Transform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				pod.ManagedFields = nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { b.changed(pod, false) },
			UpdateFunc: func(_, pod any) { b.changed(pod, false) },
			DeleteFunc: func(pod any) { b.changed(pod, true) },
		},
	})
	go informer.RunWithContext(ctx)
	return store, wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return informer.HasSynced(), nil })
}

func (b *Backend) changed(object any, gone bool) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := b.instances[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]; i != nil {
		i.observe(pod, gone)
	}
}

// untracked makes instances of this installation's pods that have none. With a
// time, it leaves out those that were made after it.
func (b *Backend) untracked(pods cache.Store, before time.Time) (made []*instance) {
	b.mu.Lock() // Before the list, so that no change falls between it and the instances.
	defer b.mu.Unlock()
	for _, object := range pods.List() {
		pod := object.(*corev1.Pod)
		key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
		if owner := metav1.GetControllerOf(pod); owner == nil || owner.UID != b.owner.UID || b.instances[key] != nil {
			continue
		}
		if before.IsZero() || pod.CreationTimestamp.Time.Before(before) && pod.DeletionTimestamp == nil {
			i := b.track(key)
			i.secret = b.config.secretOf(pod)
			i.observe(pod, false)
			made = append(made, i)
		}
	}
	return made
}

// sweep removes the pods that nobody will ask for: those whose creation seemed to
// fail or was the last poolmgr's last act, and those that wait for a node in vain.
func (b *Backend) sweep(pods cache.Store) {
	before := time.Now().Add(-2 * sweepEvery)
	leaked := b.untracked(pods, before)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, i := range b.instances {
		if !i.parked.IsZero() && i.parked.Before(before) {
			i.parked, leaked = time.Time{}, append(leaked, i)
		}
	}
	for _, i := range leaked {
		i.discard()
	}
}
