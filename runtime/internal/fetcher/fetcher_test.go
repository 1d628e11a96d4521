package fetcher

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
	"gitfn.dev/gitfn/test/support/storagetest"
)

type files = map[string]string

type rig struct {
	testing.TB
	*Fetcher
	dir, storageDir string
	stored          protocol.Storage
	downloads       atomic.Int64
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, dir: t.TempDir(), storageDir: t.TempDir()}
	r.stored = storagetest.Start(t, r.storageDir)
	r.restart()
	return r
}

func (r *rig) restart() {
	var err error
	r.Fetcher, err = New(r.dir, protocol.Storage{Client: &wire.Client{URL: r.stored.URL, Transport: r}}, archive.Limits{})
	r.must(err)
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	r.downloads.Add(1)
	return r.stored.Transport.RoundTrip(req)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) zip(main string, contents files) v1.Artifact {
	return v1.Artifact{Code: v1.Code{Checksum: storagetest.Put(r, r.stored, storagetest.Zip(r, contents)), Main: main}}
}

func (r *rig) withLayer(a v1.Artifact, path string, contents files) v1.Artifact {
	a.Dependencies = &v1.Layer{Checksum: r.zip("", contents).Code.Checksum, Path: path}
	return a
}

func (r *rig) get(a v1.Artifact) *Code {
	r.Helper()
	code, err := r.Fetch(r.Context(), a)
	r.must(err)
	return code
}

func (r *rig) wantOutput(want string, command ...string) {
	r.Helper()
	if got, err := exec.Command(command[0], command[1:]...).CombinedOutput(); strings.TrimSpace(string(got)) != want {
		r.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func TestWhatIsNoZipBecomesOneExecutable(t *testing.T) {
	r := newRig(t)
	code := r.get(v1.Artifact{Code: v1.Code{Checksum: storagetest.Put(t, r.stored, []byte("#!/bin/sh\necho hello"))}})
	r.wantOutput("hello", code.Main)
}

func TestManyAtOnceUnpackOnce(t *testing.T) {
	r := newRig(t)
	artifact := r.withLayer(r.zip("fn", files{"fn/a": ""}), "deps", files{"b": ""})
	var callers errgroup.Group
	for range 50 {
		callers.Go(func() error {
			code, err := r.Fetch(t.Context(), artifact)
			if err == nil {
				_, err = os.Stat(filepath.Join(code.Main, "../deps/b"))
				code.Release()
			}
			return err
		})
	}
	r.must(callers.Wait())
	r.get(r.withLayer(r.zip("", files{"new": ""}), "other/deps", files{"b": ""}))
	if n := r.downloads.Load(); n != 3 {
		t.Errorf("two versions with one layer took %d downloads, want 3", n)
	}
}

func TestNodeFindsTheLayerFromEverywhere(t *testing.T) {
	node, r := need.Tool(t, "node"), newRig(t)
	code := r.get(r.withLayer(r.zip("app/fn/index.js", files{
		"app/fn/index.js": `console.log(require("a"), require("../shared"))`,
		"app/shared.js":   `module.exports = "shared+" + require("b")`,
	}), "app/node_modules", files{
		"a/index.js": `module.exports = "a+" + require("b")`,
		"b/index.js": `module.exports = "b"`,
	}))
	r.wantOutput("a+b shared+b", node, code.Main)
}

func TestLinksInALayerReachEachVersionsOwnCode(t *testing.T) {
	r := newRig(t)
	layer := files{"modules/@shop/lib": "-> ../../lib", "modules/.bin/run": "-> ../@shop/lib/run", "lib/modules/x": "x"}
	for _, version := range []string{"old", "new"} {
		code := r.get(r.withLayer(r.zip("", files{"lib/run": "#!/bin/sh\necho " + version}), ".", layer))
		r.wantOutput(version, filepath.Join(code.Root, "modules/.bin/run"))
		r.wantOutput("x", "cat", filepath.Join(code.Root, "lib/modules/x"))
	}
}

func TestFaultsOfTheCodeAreRejections(t *testing.T) {
	r := newRig(t)
	r.limits.Files = 2
	for want, artifact := range map[string]v1.Artifact{
		`has no "gone"`:      r.zip("gone", files{"a": ""}),
		`".." is outside`:    r.zip("..", files{"a": ""}),
		`"../x" is outside`:  r.withLayer(r.zip("", files{"a": ""}), "../x", nil),
		"is not a folder":    r.withLayer(r.zip("", files{"a": ""}), "a/x", nil),
		"limit of 2 files":   r.zip("", files{"a": "", "b": "", "c": ""}),
		"zip cannot be read": {Code: v1.Code{Checksum: storagetest.Put(t, r.stored, []byte("PK\x03\x04..."))}},
	} {
		if _, err := r.Fetch(t.Context(), artifact); !wire.IsRejection(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a rejection with %q", err, want)
		}
	}
}

func TestDamageInStorageIsNoticedAndNotCached(t *testing.T) {
	r := newRig(t)
	artifact := r.zip("a", files{"a": "right"})
	r.must(os.WriteFile(filepath.Join(r.storageDir, "objects", protocol.ArchiveKey(artifact.Code.Checksum)), storagetest.Zip(t, files{"a": "wrong"}), 0o600))
	if _, err := r.Fetch(t.Context(), artifact); err == nil || wire.IsRejection(err) {
		t.Errorf("got %v, want a failure that is no rejection", err)
	}
	r.wantOutput("right", "cat", r.get(r.zip("a", files{"a": "right"})).Main)
}

func TestNothingThatACrashLeftIsTrusted(t *testing.T) {
	r := newRig(t)
	artifact := r.zip("a", files{"a": "whole"})
	before := r.get(artifact)
	r.must(os.Truncate(before.Main, 2))
	r.restart()
	r.wantOutput("whole", "cat", r.get(artifact).Main)
	poll.Until(t, "the old trees are removed", func() bool { return !exists(filepath.Join(before.Root, "../..")) })
}

func TestOnlyTheLongestUnusedTreesAreEvicted(t *testing.T) {
	r := newRig(t)
	r.trees.keep = 250 << 10
	large := func(name string) files { return files{name: strings.Repeat("x", 100<<10)} }
	layered := r.withLayer(r.zip("", files{"code": ""}), "deps", large("layer"))
	held, twin := r.get(layered), r.get(layered)
	twin.Release()
	twin.Release()
	use := func(name string) string {
		code := r.get(r.zip(name, large(name)))
		code.Release()
		return code.Main
	}
	a, b := use("a"), use("b")
	use("a")
	if c := use("c"); !exists(a) || exists(b) || !exists(c) || !exists(held.Root+"/deps/layer") {
		t.Errorf("kept a: %t, b: %t, c: %t, what is held: %t; want all but b", exists(a), exists(b), exists(c), exists(held.Root+"/deps/layer"))
	}

	// The small tree outlasts the layer that it links to.
	held.Release()
	use("d")
	use("e")
	if exists(held.Dependencies) || !exists(held.Root) || !exists(r.get(layered).Root+"/deps/layer") {
		t.Error("a tree whose layer was evicted did not get it back")
	}
}

func BenchmarkCachedFetch(b *testing.B) {
	r := newRig(b)
	artifact := r.withLayer(r.zip("a", files{"a": ""}), "deps", files{"b": ""})
	for b.Loop() {
		r.get(artifact).Release()
	}
}
