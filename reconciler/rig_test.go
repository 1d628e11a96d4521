package reconciler

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/poll"
	"gitfn.dev/gitfn/test/support/storagetest"
)

// admission adds to the embedded API server the answers that only a cluster's gives.
type admission struct {
	client.Client
	mu      sync.Mutex
	refuse  func(object client.Object, dryRun bool) error
	dryRuns []string
	// stall, if set, is called before each update, and can hold it up.
	stall atomic.Pointer[func(client.Object)]
}

func (a *admission) admit(object client.Object, dryRun bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if dryRun {
		a.dryRuns = append(a.dryRuns, object.GetName())
	}
	return a.refuse(object, dryRun)
}

func (a *admission) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	if err := a.admit(object, len(options) > 0); err != nil {
		return err
	}
	return a.Client.Create(ctx, object, options...)
}

func (a *admission) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	if stall := a.stall.Load(); stall != nil {
		(*stall)(object)
	}
	if err := a.admit(object, len(options) > 0); err != nil {
		return err
	}
	return a.Client.Update(ctx, object, options...)
}

// installation is a reconciler with a cluster's settings and no grant but for its git servers. Its commits have no functions.
type installation struct {
	*testing.T
	*admission
	cluster *kube.Cluster
	view    *live.View
	config  Config
	stop    func()
}

type confirmingRouter struct{}

func (confirmingRouter) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func admitAll(client.Object, bool) error { return nil }

func install(t *testing.T, refuse func(object client.Object, dryRun bool) error, changes ...func(*Config)) *installation {
	rest := apiserver.Config(t)
	watching, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	cluster, err := kube.Connect(watching, rest, kube.SystemNamespace)
	if err != nil {
		t.Fatal(err)
	}
	in := &installation{T: t, admission: &admission{Client: cluster.Client, refuse: refuse}, cluster: cluster}
	cluster.Client = in.admission
	in.config = Config{
		Cluster: cluster, REST: rest, Storage: storagetest.Start(t, t.TempDir()),
		Router: protocol.Router{Client: &wire.Client{URL: "http://router", Transport: confirmingRouter{}}},
		Pool:   protocol.Pool{Client: &wire.Client{URL: "http://poolmgr", Transport: confirmingRouter{}}},
		DryRun: true, AdminToken: "admin", Log: slog.New(slog.DiscardHandler),
	}
	for _, change := range changes {
		change(&in.config)
	}
	in.start()
	return in
}

// start runs a reconciler with an empty cache, as in a new pod.
func (in *installation) start() {
	var err error
	// The tests' git servers are on loopback, which a tenant can reach only with a grant.
	in.config.Grants = append(in.config.Grants, grants.Grant{Namespace: "*", InnerHosts: []string{"127.0.0.1"}})
	in.view, err = live.Watch(in.Context(), in.cluster, in.config.Grants, in.config.Log)
	in.must(err)
	in.config.Admin, err = net.Listen("tcp", "127.0.0.1:0")
	in.must(err)
	in.config.View, in.config.Dir, in.config.Metrics = in.view, in.TempDir(), prometheus.NewRegistry()
	config := in.config
	in.stop = loop.Background(in.Context(), func(ctx context.Context) {
		if err := Run(ctx, config); err != nil {
			in.Error(err)
		}
	})
	in.Cleanup(in.stop)
}

func (in *installation) must(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

func mainOf(namespace string) *v1.Repository {
	return &v1.Repository{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "main"}}
}

// edit merges JSON into a Repository.
func (in *installation) edit(namespace, patch string) {
	in.Helper()
	in.must(in.Patch(in.Context(), mainOf(namespace), client.RawPatch(types.MergePatchType, []byte(patch))))
}

// channel returns a Repository's Channel, or nil.
func (in *installation) channel(namespace string) *v1.Channel {
	var channels v1.ChannelList
	in.must(in.List(in.Context(), &channels))
	for _, channel := range channels.Items {
		if channel.Spec.Repository.Namespace == namespace {
			return &channel
		}
	}
	return nil
}

func (in *installation) add(namespace, url string) {
	repository := &v1.Repository{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "main"}, Spec: v1.RepositorySpec{URL: url, Interval: "100ms"}}
	if err := in.Client.Create(in.Context(), repository); err != nil {
		in.Fatal(err)
	}
}

func (in *installation) follow(namespace, yaml string) *gitserver.Repo {
	repo := gitserver.New(in.T)
	repo.Write("app.yaml", yaml)
	repo.CommitAndPush("First")
	in.add(namespace, repo.HTTP(gitserver.HTTPOptions{}).URL)
	return repo
}

// await returns once a Repository is in a state, with a text in its live revision, its problems or its warnings.
func (in *installation) await(namespace string, state v1.State, text string) {
	in.Helper()
	poll.Until(in.T, namespace+" is "+string(state)+" with "+text, func() bool {
		var repository v1.Repository
		err := in.Get(in.Context(), client.ObjectKey{Namespace: namespace, Name: "main"}, &repository)
		said := []string{repository.Status.Live}
		for _, problem := range slices.Concat(repository.Status.Problems, repository.Status.Warnings) {
			said = append(said, specs.FormatProblem(problem))
		}
		return err == nil && repository.Status.State == state && strings.Contains(strings.Join(said, "\n"), text)
	})
}
