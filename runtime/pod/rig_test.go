package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var (
	podsResource = corev1.SchemeGroupVersion.WithResource("pods")
	testOwner    = metav1.OwnerReference{Kind: "ClusterRole", Name: "gitfn-poolmgr", UID: "role", Controller: new(true)}
)

func instancesConfig() Config {
	return Config{
		Token: "key", FetcherImage: "fetcher:1", Images: map[v1.Language]string{v1.Node: "node:1"},
		StorageURL: "http://storage", RouterURL: "http://router", Log: slog.New(slog.DiscardHandler),
	}
}

// rig is client-go's fake API server with a kubelet and fetchers, on a fake clock.
type rig struct {
	*testing.T
	*fake.FakeCoreV1
	tracker clienttesting.ObjectTracker
	config  Config
	backend *Backend
	// resign ends the backend's term.
	resign func()

	mu sync.Mutex
	// start is what the kubelet does with a new pod.
	start func(*corev1.Pod)
	// refusal, if set, is the API server's answer to everything.
	refusal  error
	fetchers map[string]*fakeFetcher
	// graces holds those of the deletions that the API server took.
	graces []int64
}

// fakeFetcher is under the rig's lock.
type fakeFetcher struct {
	config  podapi.Config
	state   podapi.State
	load    podapi.Load
	loadErr error
	deaf    bool
	log     []string
}

func simulate(t *testing.T, test func(s *rig)) {
	synctest.Test(t, func(t *testing.T) {
		s := &rig{
			T: t, FakeCoreV1: &fake.FakeCoreV1{Fake: &clienttesting.Fake{}}, config: instancesConfig(), start: running, resign: func() {},
			tracker: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()), fetchers: map[string]*fakeFetcher{},
		}
		s.AddReactor("*", "*", s.react)
		s.AddReactor("*", "*", clienttesting.ObjectReaction(s.tracker))
		s.AddWatchReactor("pods", s.watch)
		s.restart()
		test(s)
		s.resign()
		s.pass(time.Minute)
	})
}

// IsWatchListSemanticsUnSupported makes an informer list first, as the fake needs.
func (*rig) IsWatchListSemanticsUnSupported() bool { return true }

// restart puts a new Backend in the place of the last.
func (s *rig) restart() []backend.Found {
	s.resign()
	ctx, cancel := context.WithCancel(s.Context())
	s.backend, s.resign = newBackend(s.config, s, testOwner), cancel
	s.backend.transport = s
	s.backend.version = func(context.Context, string) (*v1.FunctionVersion, error) {
		return helloLoad(nodeRuntime, nil).Version, nil
	}
	found, err := s.backend.Adopt(ctx)
	if err != nil {
		s.Fatal(err)
	}
	synctest.Wait()
	return found
}

func (s *rig) watch(clienttesting.Action) (bool, watch.Interface, error) {
	watcher, err := s.tracker.Watch(podsResource, "")
	return true, watcher, err
}

func (s *rig) react(action clienttesting.Action) (bool, runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal != nil {
		return true, nil, s.refusal
	}
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		pod, start, fetcher := action.Object.(*corev1.Pod), s.start, &fakeFetcher{}
		pod.CreationTimestamp, s.fetchers[pod.Name] = metav1.Now(), fetcher
		_ = json.Unmarshal([]byte(containerOf(&pod.Spec, sidecarContainer).Env[0].Value), &fetcher.config)
		time.AfterFunc(time.Second, func() { s.change(pod.Name, start) })
		return true, pod, s.tracker.Create(podsResource, pod, pod.Namespace)
	case clienttesting.DeleteActionImpl:
		grace := *action.DeleteOptions.GracePeriodSeconds
		s.graces = append(s.graces, grace)
		s.change(action.Name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) })
		time.AfterFunc(time.Duration(grace)*time.Second, func() { _ = s.tracker.Delete(podsResource, "shop", action.Name) })
		_, err := s.tracker.Get(podsResource, "shop", action.Name)
		return true, nil, err
	case clienttesting.GenericActionImpl:
		// The action does not name its pod, so this is the log of all.
		var log strings.Builder
		for _, fetcher := range s.fetchers {
			for _, line := range fetcher.log {
				if !action.Value.(*corev1.PodLogOptions).Timestamps {
					_, line, _ = strings.Cut(line, " ")
				}
				log.WriteString(line)
			}
		}
		return true, &runtime.Unknown{Raw: []byte(log.String())}, nil
	}
	return false, nil, nil
}

// RoundTrip is the pods' network, on which a pod's name is its IP.
func (s *rig) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, w := s.fetchers[r.URL.Hostname()], httptest.NewRecorder()
	switch {
	case f == nil || f.deaf:
		return nil, errors.New("connection refused")
	case r.URL.Path == "/healthz":
	case podapi.Hash(r.Header.Get(wire.TokenHeader)) != f.config.ControlHash:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/state":
		_ = json.NewEncoder(w).Encode(f.state)
	case r.URL.Path == "/drain":
		f.state.Draining = true
	case r.URL.Path == "/load":
		_ = json.NewDecoder(r.Body).Decode(&f.load)
		f.state = f.load.State
		if f.state.Loaded = f.loadErr == nil; !f.state.Loaded {
			wire.Fail(w, f.loadErr)
		} else {
			wire.WriteJSON(w, http.StatusOK, podapi.Loaded{})
		}
	}
	return w.Result(), nil
}

func running(pod *corev1.Pod) { pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, pod.Name }

func exited(container, reason string, code int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: container, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code}},
		}}
	}
}

func (s *rig) change(name string, change func(*corev1.Pod)) {
	if object, err := s.tracker.Get(podsResource, "shop", name); err == nil {
		change(object.(*corev1.Pod))
		_ = s.tracker.Update(podsResource, object, "shop")
	}
}

func (s *rig) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *rig) print(name, text string) {
	s.locked(func() {
		s.fetchers[name].log = append(s.fetchers[name].log, fmt.Sprintln(time.Now().Format(time.RFC3339Nano), text))
	})
}

func (*rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *rig) pods() []corev1.Pod {
	list, _ := s.tracker.List(podsResource, corev1.SchemeGroupVersion.WithKind("Pod"), "")
	return list.(*corev1.PodList).Items
}

func (s *rig) expectPods(want int) {
	s.Helper()
	if got := len(s.pods()); got != want {
		s.Fatalf("there are %d pods, want %d", got, want)
	}
}

func helloLoad(runtime v1.Runtime, output io.Writer) backend.Load {
	version := &v1.FunctionVersion{Spec: v1.FunctionVersionSpec{Namespace: "shop", Function: "hello", Runtime: runtime}}
	version.Name, version.Status.Artifact = "hello-1", &v1.Artifact{Code: v1.Code{Checksum: v1.ChecksumOf(nil)}}
	return backend.Load{Version: version, Stamp: "stamp", Output: output}
}

var nodeRuntime, fissionRuntime = v1.Runtime{Language: v1.Node}, v1.Runtime{Image: "jvm:1"}

func (s *rig) tryStart(runtime v1.Runtime) (backend.Instance, error) {
	return s.backend.Start(s.Context(), s.backend.Template(helloLoad(runtime, nil)))
}

// generic returns a started instance, and its pod's name.
func (s *rig) generic(runtime v1.Runtime) (backend.RemoteInstance, string) {
	s.Helper()
	i, err := s.tryStart(runtime)
	if err != nil {
		s.Fatal(err)
	}
	return i.(backend.RemoteInstance), strings.TrimPrefix(i.Endpoint().ID, "shop/")
}

func (s *rig) loaded(output io.Writer) (backend.RemoteInstance, string) {
	s.Helper()
	i, name := s.generic(nodeRuntime)
	if err := i.Load(s.Context(), helloLoad(nodeRuntime, output)); err != nil {
		s.Fatal(err)
	}
	return i, name
}

func expectFailure(t testing.TB, err error, rejection bool, want string) {
	t.Helper()
	if err == nil || wire.IsRejection(err) != rejection || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v (status %d); want one with %q, and rejection = %v", err, wire.StatusOf(err), want, rejection)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
