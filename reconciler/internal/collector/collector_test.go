package collector

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/storage"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/apiserver"
)

// rig is an API server and a storage service, with things in them that have short names.
type rig struct {
	*Collector
	t *testing.T
	// labels gives the short name of each object and key.
	labels map[string]string
}

func newRig(t *testing.T) *rig {
	endpoint, client := wire.InMemory()
	dir, stopped := t.TempDir(), make(chan error)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		stopped <- storage.Run(ctx, storage.Config{Dir: filepath.Join(dir, "storage"), Endpoint: endpoint})
	}()
	w := &rig{t: t, labels: map[string]string{}, Collector: &Collector{
		Cluster: apiserver.Start(t), State: func() *live.State { return &live.State{} }, Storage: protocol.Storage{Client: client},
		MarksFile: filepath.Join(dir, "marks"), Log: slog.New(slog.NewTextHandler(io.Discard, nil)),
	}}
	t.Cleanup(func() {
		cancel()
		w.must(<-stopped)
	})
	return w
}

func (w *rig) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *rig) put(key, label string) {
	w.labels[key] = label
	w.must(w.Storage.Put(w.t.Context(), key, strings.NewReader(label)))
}

func (w *rig) archive(label string) v1.Checksum {
	checksum := v1.ChecksumOf([]byte(label))
	w.put(protocol.ArchiveKey(checksum), label)
	return checksum
}

// function stores a function's version, source, build output and log.
func (w *rig) function(name string) (*v1.Function, *v1.Package) {
	source, meta := w.archive(name+" source"), metav1.ObjectMeta{Namespace: "default", Name: name}
	w.put(protocol.LogPrefix+"default/"+name+protocol.LogFolderSuffix+"000000000000001", name+" log")
	w.labels[name+"-1"] = name + " version"
	w.must(w.Cluster.Create(w.t.Context(), &v1.FunctionVersion{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Cluster.Namespace, Name: name + "-1"},
		Spec:       v1.FunctionVersionSpec{Runtime: v1.Runtime{Language: v1.Node}, Code: v1.Code{Checksum: source}},
		Status:     v1.FunctionVersionStatus{Artifact: &v1.Artifact{Code: v1.Code{Checksum: source}, Dependencies: &v1.Layer{Checksum: w.archive(name + " layer")}}},
	}))
	return &v1.Function{ObjectMeta: meta, Spec: v1.FunctionSpec{Package: name}},
		&v1.Package{ObjectMeta: meta, Spec: v1.PackageSpec{Environment: "node", Source: &v1.Archive{Checksum: &source}}}
}

func (w *rig) release(name string) v1.ReleaseReference {
	function, pkg := w.function(name)
	object, err := release.Encode("main", name, &release.Content{
		Objects: specs.Objects{Functions: []*v1.Function{function}, Packages: []*v1.Package{pkg}}, Versions: []string{name + "-1"},
	})
	w.must(err)
	object.Namespace, w.labels[object.Name] = w.Cluster.Namespace, name+" release"
	w.must(w.Cluster.Create(w.t.Context(), object))
	return v1.ReleaseReference{Name: object.Name}
}

func (w *rig) channel(spec v1.ChannelSpec) {
	w.must(w.Cluster.Create(w.t.Context(), &v1.Channel{ObjectMeta: metav1.ObjectMeta{Namespace: w.Cluster.Namespace, Name: "main"}, Spec: spec}))
}

// wantGone checks all that has been deleted so far.
func (w *rig) wantGone(want ...string) {
	w.t.Helper()
	left := map[string]bool{}
	objects, err := w.listObjects(w.t.Context())
	w.must(err)
	stored, err := w.Storage.List(w.t.Context())
	w.must(err)
	for _, object := range objects {
		left[object.Name] = true
	}
	for _, object := range stored {
		left[object.Key] = true
	}
	var gone []string
	for name, label := range w.labels {
		if !left[name] {
			gone = append(gone, label)
		}
	}
	slices.Sort(gone)
	if d := cmp.Diff(want, gone); d != "" {
		w.t.Fatalf("deleted (-want +got):\n%s", d)
	}
}

func TestOnlyWhatWasUnreferencedForAnHourGoes(t *testing.T) {
	w, ctx := newRig(t), t.Context()
	w.channel(v1.ChannelSpec{
		Serving: []v1.ReleaseReference{w.release("serving")}, Candidate: new(w.release("candidate")),
		Replaced: []v1.ReplacedRelease{{ReleaseReference: w.release("replaced"), Until: metav1.Unix(1, 0)}},
	})
	loose, _ := w.function("loose")
	w.must(w.Cluster.Create(ctx, loose))
	loose.Status.Version = "loose-1"
	w.must(w.Cluster.Status().Update(ctx, loose))
	w.release("old")
	w.put(protocol.BuildPrefix+strings.Repeat("0", 64), "record")
	w.archive("renewed")

	// Rounds look at the clock only through their argument, and storage at the real one.
	start := time.Now()
	w.must(w.Round(ctx, start))
	w.must(w.Round(ctx, start.Add(grace-time.Second)))
	w.wantGone()

	// A restart does not start the hour over.
	w.Collector = &Collector{Cluster: w.Cluster, State: w.State, Storage: w.Storage, MarksFile: w.MarksFile}
	w.archive("renewed")
	w.Keep("old-1")
	w.must(w.Round(ctx, start.Add(grace)))
	w.wantGone("old layer", "old log", "old release", "old source")

	w.must(w.Round(ctx, start.Add(2*grace)))
	w.wantGone("old layer", "old log", "old release", "old source", "renewed")
	w.must(w.Round(ctx, start.Add(recordLife+grace)))
	w.wantGone("old layer", "old log", "old release", "old source", "old version", "record", "renewed")
}

func TestPinsPreviewsAndDecryptedSecretsAreKept(t *testing.T) {
	w, ctx := newRig(t), t.Context()
	for _, name := range []string{"pinned", "loosely", "old"} {
		w.function(name)
	}
	for _, name := range []string{v1.DecryptedPrefix + "kept", v1.DecryptedPrefix + "old"} {
		w.labels[name] = name
		w.must(w.Cluster.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{v1.DecryptedLabel: w.Cluster.Namespace}},
		}))
	}
	w.put(protocol.LogPrefix+"default/pinned@try", "preview log")
	spec := &v1.FunctionVersionSpec{
		Namespace: "default", Function: "pinned", Preview: &v1.VersionPreview{Channel: "try"}, Committed: map[string]v1.Checksum{"a": w.archive("settings")},
	}
	object, err := release.Encode("main", "a", &release.Content{
		Pins: []release.Pin{{Pin: v1.Pin{Version: "pinned-1"}, Spec: spec}}, Secrets: []*release.Secret{{Stored: v1.DecryptedPrefix + "kept"}},
	})
	w.must(err)
	object.Namespace = w.Cluster.Namespace
	w.must(w.Cluster.Create(ctx, object))
	w.channel(v1.ChannelSpec{Serving: []v1.ReleaseReference{{Name: object.Name}}})
	trigger := &v1.HTTPTrigger{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"},
		Spec:       v1.HTTPTriggerSpec{Path: "/", FunctionRef: v1.FunctionReference{Name: "loosely", Revision: "v1"}},
	}
	w.must(w.Cluster.Create(ctx, trigger))
	trigger.Status.Pin = &v1.Pin{Version: "loosely-1"}
	w.must(w.Cluster.Status().Update(ctx, trigger))

	w.must(w.Round(ctx, time.Now()))
	w.must(w.Round(ctx, time.Now().Add(2*grace)))
	w.wantGone(v1.DecryptedPrefix+"old", "loosely log", "old layer", "old log", "old source", "old version", "pinned log")
}

func TestUnreadableRootEndsTheRound(t *testing.T) {
	w := newRig(t)
	w.function("unknown")
	w.channel(v1.ChannelSpec{Serving: []v1.ReleaseReference{{Name: "missing"}}})
	for _, later := range []time.Duration{0, 2 * grace} {
		if err := w.Round(t.Context(), time.Now().Add(later)); err == nil {
			t.Error("the round went on")
		}
	}
	w.wantGone()
}
