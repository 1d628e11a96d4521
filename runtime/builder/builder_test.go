package builder_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// tracked makes each build note its process, wait until it is let go, and run a command.
func (r *rig) tracked(command string) (runs func() []string, letGo func()) {
	dir := r.TempDir()
	r.setEnv("TRACK=" + dir)
	r.recipe.Command = `echo $$ >>"$TRACK/runs"; until [ -e "$TRACK/go" ]; do sleep 0.05; done; ` + command
	runs = func() []string {
		content, _ := os.ReadFile(filepath.Join(dir, "runs"))
		return strings.Fields(string(content))
	}
	return runs, func() { r.must(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)) }
}

func (r *rig) buildInBackground(ctx context.Context, version v1.FunctionVersionSpec) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := r.builder.Build(ctx, version)
		done <- err
	}()
	return done
}

func (r *rig) leftovers() []string {
	found, err := filepath.Glob(filepath.Join(r.dir, "builds/scratch/*/*"))
	r.must(err)
	return found
}

func alive(pid string) bool {
	id, _ := strconv.Atoi(pid)
	return syscall.Kill(id, 0) == nil
}

func TestNothingToBuildWritesNothingAndWaitsForNoSlowBuild(t *testing.T) {
	t.Parallel()
	need.Tool(t, "node")
	need.Tool(t, "python3")
	r := newRig(t, v1.Binary)
	runs, letGo := r.tracked("true")
	var slow []<-chan error
	for i := range 6 {
		slow = append(slow, r.buildInBackground(t.Context(), r.literal(fmt.Sprint(i))))
	}
	poll.Until(r, "all turns are taken", func() bool { return len(runs()) >= 4 })

	r.recipe = v1.Builder{Command: "build"}
	for _, c := range []struct {
		language v1.Language
		main     string
		source   files
	}{
		{v1.Node, "hello.js", files{"hello.js": "", "other/package.json": `{"dependencies": {"a": "1"}}`}},
		{v1.Node, "fn", files{"fn/package.json": `{"type": "module", "scripts": {"test": "jest"}}`, "fn/model.bin": strings.Repeat("x", 1<<20)}},
		{v1.Python, "", files{"main.py": "", "requirements.txt": "# None yet.\n"}},
		{v1.Binary, "build.sh", files{"build.sh": "#!/bin/sh\nexit 1"}},
	} {
		r.language = c.language
		for _, version := range []v1.FunctionVersionSpec{r.version(c.main, c.source), r.literal("one file"), r.literal("")} {
			if got := r.build(version); got != (protocol.BuildResult{Artifact: v1.Artifact{Code: version.Code}}) {
				t.Errorf("%s %q gave %+v, want its source", c.language, c.main, got)
			}
		}
	}
	if puts, running, unneeded := r.puts.Load(), len(runs()), r.counted("unneeded"); puts != 0 || running != 4 || unneeded != 12 {
		t.Errorf("%d objects stored, %d builds at once, %d counted as unneeded; want 0, 4, 12", puts, running, unneeded)
	}
	letGo()
	for _, done := range slow {
		r.must(<-done)
	}
}

func TestDeploymentPassesThrough(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	version := r.version("fn", files{"fn/build.sh": "exit 1"})
	version.Build = nil
	if got := r.build(version).Artifact; got != (v1.Artifact{Code: version.Code}) {
		t.Errorf("got %+v, want the code as it is", got)
	}
	version.Code.Checksum = v1.ChecksumOf([]byte("never stored"))
	r.wantFailure(version, "storage has no archive")
}

func TestWrongToolIsRejectedEvenWithNothingToBuild(t *testing.T) {
	need.Tool(t, "node")
	r := newRig(t, v1.Node)
	version := r.literal("module.exports = () => {}")
	version.Runtime.Version = "7"
	r.wantRejection(version, "node 7")
	t.Setenv("PATH", t.TempDir())
	r.wantRejection(r.literal(""), "node is not on the PATH")
}

func TestBuildIsCachedByItsInputs(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	runs, letGo := r.tracked("echo the log")
	letGo()
	r.setSecret("TOKEN", token)
	source := files{"a/run": "", "b/run": ""}
	base := r.version("a", source)
	first := r.build(base)
	for _, c := range []struct {
		change string
		apply  func(*v1.FunctionVersionSpec)
		builds int
	}{
		{"function and entry point", func(v *v1.FunctionVersionSpec) { v.Function, v.Entrypoint = "other", "run" }, 0},
		{"secret's value", func(*v1.FunctionVersionSpec) { r.setSecret("TOKEN", "rotated-value") }, 0},
		{"code", func(v *v1.FunctionVersionSpec) { v.Code = r.version("a", with(source, files{"a/run": "x"})).Code }, 1},
		{"main", func(v *v1.FunctionVersionSpec) { v.Code.Main = "b" }, 1},
		{"command", func(v *v1.FunctionVersionSpec) { v.Build.Command += "; true" }, 1},
		{"variable", func(v *v1.FunctionVersionSpec) { v.Build.Env = append(v.Build.Env, v1.EnvVar{Name: "A", Value: "1"}) }, 1},
	} {
		version, before := base.DeepCopy(), len(runs())
		c.apply(version)
		if log := r.build(*version).Log; len(runs())-before != c.builds || !strings.HasSuffix(log, "\nthe log\n") {
			t.Errorf("another %s: %d builds with the log %q, want %d", c.change, len(runs())-before, log, c.builds)
		}
	}
	if r.build(base) != first || r.counted("cached") != 3 || r.counted("built") != 5 {
		t.Errorf("counted %d cached and %d built, want 3 and 5", r.counted("cached"), r.counted("built"))
	}
}

func TestHitRenewsItsArchiveAndIsVoidWithoutIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	runs, letGo := r.tracked("echo built >out")
	letGo()
	version := r.literal("code")
	archive := protocol.ArchiveKey(r.build(version).Artifact.Code.Checksum)

	beforeHit := time.Now()
	r.build(version)
	objects, err := r.storage.List(t.Context())
	r.must(err)
	for _, object := range objects {
		if object.Key != protocol.ArchiveKey(version.Code.Checksum) && object.Renewed.Before(beforeHit) {
			t.Errorf("the hit did not renew %s", object.Key)
		}
	}

	r.must(r.storage.Delete(t.Context(), archive, time.Now()))
	if r.fetch(r.build(version)); len(runs()) != 2 {
		t.Errorf("%d builds, want one more after the archive was collected", len(runs()))
	}
}

func TestADamagedSourceIsLostAndNotAtFault(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	r.recipe.Command = "true"
	source := files{"run": "#!/bin/sh"}
	// A build's first read has all of the one, and part of the other.
	for _, size := range []int64{20, 1 << 20} {
		version := r.version("run", source)
		key := protocol.ArchiveKey(version.Code.Checksum)
		r.must(os.Truncate(filepath.Join(r.storageDir, "objects", key), size))
		r.wantFailure(version, "read the source")
		if missing, err := r.storage.Renew(t.Context(), key); len(missing) != 1 {
			t.Errorf("storage still has the source of %d bytes (%v)", size, err)
		}
	}
	r.build(r.version("run", source))
}

func TestADamagedSourceIsNotBuiltWithoutItsDependencies(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Node)
	source := files{"index.js": "", "package.json": `{"dependencies": {"left": "1.0.0"}}`, "padding": strings.Repeat("x", 100<<10)}
	for name, text := range map[string]string{"its signature": "PK", "a name in its table of contents": "package.json"} {
		version := r.version(".", source)
		key := protocol.ArchiveKey(version.Code.Checksum)
		path := filepath.Join(r.storageDir, "objects", key)
		content, err := os.ReadFile(path)
		r.must(err)
		r.must(os.WriteFile(path, []byte(strings.ReplaceAll(string(content), text, "X"+text[1:])), 0o600))
		r.wantFailure(version, "read the source")
		if missing, err := r.storage.Renew(t.Context(), key); len(missing) != 1 {
			t.Errorf("storage still has the source with damage to %s (%v)", name, err)
		}
	}
}

func TestCallersOfOneBuildShareIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	runs, letGo := r.tracked("true")
	version := r.literal("code")
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			if _, err := r.builder.Build(t.Context(), version); err != nil {
				t.Error(err)
			}
		})
	}
	poll.Until(r, "the build runs", func() bool { return len(runs()) > 0 })
	letGo()
	if callers.Wait(); len(runs()) != 1 {
		t.Errorf("10 callers ran %d builds", len(runs()))
	}
}

func TestBuildEndsWithItsLastCallerAndWithTheBuilder(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	runs, _ := r.tracked("true")
	ctx, leave := context.WithCancel(t.Context())
	r.buildInBackground(ctx, r.literal("code"))
	poll.Until(r, "the build runs", func() bool { return len(runs()) == 1 })
	leave()
	poll.Until(r, "the build has gone", func() bool { return !alive(runs()[0]) && r.counted("canceled") == 1 })

	r.buildInBackground(t.Context(), r.literal("code"))
	poll.Until(r, "the build runs again", func() bool { return len(runs()) == 2 })
	if r.stop(); alive(runs()[1]) || len(r.leftovers()) > 0 {
		t.Errorf("the builder stopped before its build, or left %q", r.leftovers())
	}
}

func TestKilledBuildIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	runs, letGo := r.tracked("true")
	version := r.literal("code")
	done := r.buildInBackground(t.Context(), version)
	poll.Until(r, "the build runs", func() bool { return len(runs()) == 1 })
	pid, _ := strconv.Atoi(runs()[0])
	r.must(syscall.Kill(pid, syscall.SIGKILL))
	if err := <-done; r.counted("failed") != 1 || !strings.Contains(fmt.Sprint(err), "was killed") {
		t.Errorf("a killed build gave %v, want a failure that is no rejection", err)
	}
	letGo()
	r.build(version)
}

func TestWhoseFaultAFailureIs(t *testing.T) {
	t.Parallel()
	r := newLimitedRig(t, v1.Binary, specs.Limits{ArchiveFiles: 3})
	running := func(script string) v1.FunctionVersionSpec {
		return r.version("fn", files{"fn/build.sh": script, "fn/a.c": ""})
	}
	r.wantRejection(running(`echo "a.c:3:1: error: 'ECONNRESET' undeclared, in $PWD/a.c" >&2; exit 2`), "exit status 2", "\nfn/a.c:3:1: error", "in fn/a.c")
	r.wantRejection(running(`no-such-tool`), "no-such-tool", "not found")
	r.wantRejection(running(`touch 1 2`), "limit of 3 files")
	r.wantRejection(running(`ln -s ../../tmp out`), `"fn/out" leads out of the archive`)
	r.wantRejection(running(`mkfifo pipe`), "fn/pipe")
	r.wantRejection(running(`rm -r "$SRC_PKG"`), "the build removed fn")
	r.wantRejection(r.version("gone", files{"fn/a.c": ""}), `has no "gone"`)
	r.wantFailure(running(`sh -c 'kill -9 $$'; exit $?`), "was killed")
	r.wantFailure(running(`echo "cp: error writing 'out': No space left on device"; exit 1`), "ran out of disk")

	r.recipe.EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.DataReference{Name: "registry"}}}
	r.wantFailure(running("true"), "default/registry", "gitfn secret set registry")
	if len(r.leftovers()) > 0 || r.puts.Load() > 0 {
		t.Errorf("failures left %q and stored %d objects", r.leftovers(), r.puts.Load())
	}
}

func TestOwnCommandFollowsFissionsContract(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	source := files{"fn/in": "text", "fn/build.sh": "exit 1", "lib/shared": "shared"}
	for command, made := range map[string]string{
		`cp -r "$SRC_PKG" "$DEPLOY_PKG" && mv "$DEPLOY_PKG/in" "$DEPLOY_PKG/out"`: "out",
		`test ! -e "$DEPLOY_PKG" && cp in "$DEPLOY_PKG"`:                          "",
		`cp in ../lib/out && ln -s "$PWD/../lib/out" link`:                        "link",
	} {
		r.recipe.Command = command
		if got := r.read(r.fetch(r.build(r.version("fn", source))).Main, made); got != "text" {
			t.Errorf("%s made %q", command, got)
		}
	}
	r.recipe.Command = `tr a-z A-Z <"$SRC_PKG" >"$DEPLOY_PKG"`
	if got := r.read(r.fetch(r.build(r.literal("one file"))).Main); got != "ONE FILE" {
		t.Errorf("a lone file became %q", got)
	}
}

func TestBuildGetsOnlyTheVariablesThatToolsNeed(t *testing.T) {
	t.Setenv("GITFN_WEBHOOK_SECRET", "not for builds")
	t.Setenv("GOPRIVATE", "example.com")
	r := newRig(t, v1.Binary)
	r.setEnv("MODE=$(literal)")
	r.recipe.Command = `echo "[$GITFN_WEBHOOK_SECRET] [$GOPRIVATE] [$MODE]"`
	if log := r.build(r.literal("")).Log; !strings.HasSuffix(log, "\n[] [example.com] [$(literal)]\n") {
		t.Errorf("the build saw %q", log)
	}
}

func TestSecretsStayOutOfLogsAndArchives(t *testing.T) {
	t.Parallel()
	r := newRig(t, v1.Binary)
	r.setSecret("TOKEN", token+"\n")
	r.setSecret("HOST", "registry.example.com")
	running := func(script string) v1.FunctionVersionSpec {
		return r.version("fn", files{"fn/build.sh": script, "fn/lock": "registry.example.com"})
	}
	log := r.build(running(`seq 100000; echo "token=$TOKEN"`)).Log
	if !strings.HasSuffix(log, "\n100000\ntoken=***\n") || len(log) > 17<<10 {
		t.Errorf("the log has %d bytes, and ends with %q", len(log), log[len(log)-30:])
	}
	r.wantRejection(running(`echo "$TOKEN"; exit 1`), "***")
	r.wantRejection(running(`echo "auth=$TOKEN" >.npmrc`), "TOKEN", "into fn/.npmrc")
	r.wantRejection(running(`echo "$TOKEN" >>lock`), "TOKEN", "into fn/lock")
	r.wantRejection(running(`echo "$TOKEN" >"$DEPLOY_PKG"`), "TOKEN")
	r.wantTokenNotStored()
}

func BenchmarkNothingToBuild(b *testing.B) {
	need.Tool(b, "node")
	r := newRig(b, v1.Node)
	version := r.version("hello.js", files{"hello.js": "module.exports = () => {}"})
	r.build(version)
	for b.Loop() {
		r.build(version)
	}
}

func TestBuilderImageIsIgnoredWithoutACluster(t *testing.T) {
	r := newRig(t, v1.Binary)
	r.recipe.Image, r.recipe.Command = "fission/binary-builder", "build"
	if log := r.build(r.version("", files{"run": "", "build.sh": "echo built here"})).Log; !strings.Contains(log, "built here") {
		t.Errorf("the usual build did not run:\n%s", log)
	}
}
