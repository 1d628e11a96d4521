package builder_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/builder"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/runtime/process"
	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/storagetest"
)

const token = "s3cr3t-t0ken-value"

// files holds contents by path.
type files = map[string]string

func with(base, changes files) files {
	merged := maps.Clone(base)
	maps.Copy(merged, changes)
	return merged
}

// rig is a builder with the real backend, storage and tools.
type rig struct {
	testing.TB
	dir        string
	cluster    *kube.Cluster
	storage    protocol.Storage
	storageDir string
	builder    protocol.Builder
	fetcher    *fetcher.Fetcher
	metrics    *prometheus.Registry
	// puts counts what the builder and its backend store.
	puts atomic.Int64
	// stop ends the builder, and waits for it.
	stop func()

	// language and recipe go into each version.
	language v1.Language
	recipe   v1.Builder
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newRig(t testing.TB, language v1.Language) *rig {
	return newLimitedRig(t, language, specs.Limits{})
}

func newLimitedRig(t testing.TB, language v1.Language, limits specs.Limits) *rig {
	r := &rig{
		TB: t, language: language, metrics: prometheus.NewRegistry(),
		dir:        filepath.Join(t.TempDir(), "data dir"),
		cluster:    &kube.Cluster{Client: fake.NewClientBuilder().Build()},
		storageDir: t.TempDir(),
	}
	r.storage = storagetest.Start(t, r.storageDir)
	counted := protocol.Storage{Client: &wire.Client{URL: r.storage.URL, Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodPut {
			r.puts.Add(1)
		}
		return r.storage.Transport.RoundTrip(req)
	})}}
	backend, err := process.New(process.Config{Dir: r.dir, Storage: counted, Limits: limits.Archive()})
	r.must(err)
	t.Cleanup(func() { r.must(backend.Close()) })
	r.fetcher, err = fetcher.New(t.TempDir(), r.storage, archive.Limits{})
	r.must(err)

	endpoint, client := wire.InMemory()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- builder.Run(ctx, builder.Config{Cluster: r.cluster, Backend: backend, Storage: counted, Endpoint: endpoint, Limits: limits, Metrics: r.metrics})
	}()
	r.builder, r.stop = protocol.Builder{Client: client}, sync.OnceFunc(func() {
		cancel()
		r.must(<-done)
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// setEnv takes NAME=value.
func (r *rig) setEnv(variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		r.recipe.Env = append(r.recipe.Env, v1.EnvVar{Name: name, Value: value})
	}
}

// setSecret gives builds a variable from a Secret of the same name.
func (r *rig) setSecret(name, value string) {
	r.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Data: map[string][]byte{name: []byte(value)}}
	if r.cluster.Update(r.Context(), secret) != nil {
		r.must(r.cluster.Create(r.Context(), secret))
		r.recipe.EnvFrom = append(r.recipe.EnvFrom, v1.EnvFromSource{SecretRef: &v1.DataReference{Name: name}})
	}
}

func (r *rig) version(main string, source files) v1.FunctionVersionSpec {
	version := r.literal(string(storagetest.Zip(r, source)))
	version.Code.Main = main
	return version
}

func (r *rig) literal(content string) v1.FunctionVersionSpec {
	return v1.FunctionVersionSpec{
		Namespace: "default", Function: "fn", Runtime: v1.Runtime{Language: r.language}, Build: r.recipe.DeepCopy(),
		Code: v1.Code{Checksum: storagetest.Put(r, r.storage, []byte(content))},
	}
}

func (r *rig) build(version v1.FunctionVersionSpec) protocol.BuildResult {
	r.Helper()
	result, err := r.builder.Build(r.Context(), version)
	r.must(err)
	return result
}

func (r *rig) wantRejection(version v1.FunctionVersionSpec, texts ...string) {
	r.Helper()
	r.wantError(version, true, texts)
}

func (r *rig) wantFailure(version v1.FunctionVersionSpec, texts ...string) {
	r.Helper()
	r.wantError(version, false, texts)
}

func (r *rig) wantError(version v1.FunctionVersionSpec, rejection bool, texts []string) {
	r.Helper()
	_, err := r.builder.Build(r.Context(), version)
	if err == nil || wire.IsRejection(err) != rejection {
		r.Fatalf("rejection is %t, want %t: %v", wire.IsRejection(err), rejection, err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.Errorf("the error lacks %q: %v", text, err)
		}
	}
	for _, private := range []string{token, r.dir} {
		if strings.Contains(err.Error(), private) {
			r.Errorf("the error shows %q: %v", private, err)
		}
	}
}

func (r *rig) fetch(result protocol.BuildResult) *fetcher.Code {
	r.Helper()
	code, err := r.fetcher.Fetch(r.Context(), result.Artifact)
	r.must(err)
	r.Cleanup(code.Release)
	return code
}

func (r *rig) read(name ...string) string {
	r.Helper()
	content, err := os.ReadFile(filepath.Join(name...))
	r.must(err)
	return strings.TrimSpace(string(content))
}

func (r *rig) wantOutput(cmd *exec.Cmd, want string) {
	r.Helper()
	output, err := cmd.CombinedOutput()
	if got := strings.TrimSpace(string(output)); err != nil || got != want {
		r.Errorf("the function printed %q (%v), want %q", got, err, want)
	}
}

// wantTokenNotStored looks through all of storage. Archives are not compressed.
func (r *rig) wantTokenNotStored() {
	r.Helper()
	objects, err := r.storage.List(r.Context())
	r.must(err)
	for _, object := range objects {
		content, err := r.storage.Get(r.Context(), object.Key)
		r.must(err)
		var all strings.Builder
		_, err = io.Copy(&all, content)
		r.must(errors.Join(err, content.Close()))
		if strings.Contains(all.String(), token) {
			r.Errorf("%s holds the token", object.Key)
		}
	}
}

func (r *rig) counted(result string) int {
	families, err := r.metrics.Gather()
	r.must(err)
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == "gitfn_builds_total" && metric.Label[0].GetValue() == result {
				return int(metric.Counter.GetValue())
			}
		}
	}
	return 0
}
