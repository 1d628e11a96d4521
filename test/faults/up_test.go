package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

// local is a run against `gitfn up`, where one process is every part and the API server.
type local struct {
	*run
	up    *harness.Up
	admin atomic.Pointer[api.Client]
	token string
	// smallDisk says that the data directory can be filled.
	smallDisk bool
}

func TestUp(t *testing.T) {
	harness.NotOnCluster(t)
	need.Tool(t, "node")
	need.Tool(t, "ps")
	l := &local{run: newRun(t)}
	defer l.judge()
	l.pushFirst()
	l.up = harness.New(t, l.git.url, "--branch", "main", "--interval", "100ms", "--verbose")
	t.Run("a disk to fill", l.mountDisk)
	l.site, l.log = l.up.Site, l.up.Log
	l.publish = func(body string) error {
		admin := l.admin.Load()
		if admin == nil {
			return errors.New("gitfn is down")
		}
		return admin.Call(t.Context(), http.MethodPost, admin.Path("publish", "work"), protocol.Message{Body: []byte(body)}, nil)
	}
	l.watch = func() {
		if l.up.HasExited() {
			t.Fatal("gitfn up has ended by itself")
		}
	}
	l.start()
	l.begin()
	goroutines, files := l.goroutines(), l.openFiles()

	moments, neighbours := slices.Concat(l.moments(), l.steps()), l.neighbours()
	kills := func() (rounds []round) {
		for _, m := range moments {
			rounds = append(rounds, round{fault: l.kill("kill -9"), moment: m})
		}
		return append(rounds, l.deal(moments, l.kill("kill -9 and lost storage", "storage", "reconciler", "run"))...)
	}
	others := func() []round {
		anywhere := append(l.deaths(), l.failWork(), l.loseStorage())
		if l.smallDisk {
			anywhere = append(anywhere, l.fillDisk())
		}
		return slices.Concat(l.badCommits(), l.gitFaults(), l.deal(moments, anywhere...), l.deal([]moment{l.beforePush()}, neighbours...))
	}
	// A kill would hide what has leaked, so the last third has none.
	l.playUntil(2.0/3, func() []round {
		if *soak == 0 {
			return kills()
		}
		return slices.Concat(kills(), others())
	})
	l.playUntil(1, others)

	l.settle()
	l.census("instances and their children", 0, l.witness.living)
	l.census("processes", 3, l.processes) // The pool's two, and the janitor.
	l.census("goroutines", goroutines+spare, l.goroutines)
	l.census("open files", files+spare, l.openFiles)
	l.passAnHour()
	l.census("archives", 0, l.strayArchives)
	l.callAll()
}

// spare allows for idle connections, beyond what there was under load at the start.
const spare = 30

func (l *local) goroutines() int { return int(l.up.Metric("go_goroutines")) }
func (l *local) openFiles() int  { return int(l.up.Metric("process_open_fds")) }

func (l *local) start() {
	l.up.Start()
	l.routers.Store(&[]router{{"up", l.up.URL}})
	l.up.AwaitReady()
	if l.token == "" {
		l.token = l.up.Token()
	}
	l.admin.Store(&api.Client{Client: &wire.Client{URL: l.up.AdminURL, Transport: wire.WithHeader(harness.Client.Transport, "Authorization", "Bearer "+l.token)}})
}

// steps returns the moments that gitfn's log tells of. The whole process is stopped at each.
func (l *local) steps() (moments []moment) {
	for _, step := range []struct {
		name, cue string
		passed    int
	}{
		{"load", "name=load revision=%s", 0}, {"validate", "name=validate revision=%s", 2},
		{"record", "name=record revision=%s", 2}, {"prepare", "name=prepare revision=%s", 2},
		{"flip", "name=flip revision=%s", len(flaws)}, {"confirm", "name=confirm revision=%s", len(flaws)},
		{"mirror", "%.7s live in", len(flaws)},
	} {
		moments = append(moments, moment{name: "at the step " + step.name, passed: step.passed, reach: func(number int) func() {
			reached := make(chan struct{})
			l.up.At(fmt.Sprintf(step.cue, l.commits[number].Revision), func() {
				l.up.Signal(syscall.SIGSTOP)
				close(reached)
			})
			l.repo.Push()
			receive(l.run, "gitfn is at the step "+step.name, reached)
			return func() { l.up.Signal(syscall.SIGCONT) }
		}})
	}
	return moments
}

// kill kills gitfn, and starts it again without some entries of its data directory.
func (l *local) kill(name string, lost ...string) fault {
	return fault{name, func(f *history.Fault) func() {
		f.Router, f.LosesAttempts = "up", true
		l.down()
		for _, entry := range lost {
			l.must(os.RemoveAll(filepath.Join(l.up.Data, entry)))
		}
		return func() {
			l.start()
			l.callAll()
		}
	}}
}

// down first keeps the clients from ports that another test may get next.
func (l *local) down() {
	l.routers.Store(&[]router{})
	l.admin.Store(nil)
	l.up.Kill()
}

func (l *local) loseStorage() fault {
	return fault{"lost storage", func(*history.Fault) func() {
		// In one step, as gitfn may be writing there.
		gone := filepath.Join(l.up.Data, "gone")
		if err := os.Rename(filepath.Join(l.up.Data, "storage"), gone); !errors.Is(err, os.ErrNotExist) {
			l.must(err)
		}
		return func() {
			l.dwell()
			l.must(os.RemoveAll(gone))
		}
	}}
}

// mountDisk puts the data directory on a disk of its own.
func (l *local) mountDisk(t *testing.T) {
	if os.Getenv(ownMounts) == "" {
		need.Lacking(t, "a mount namespace, as from `unshare --map-root-user --mount`")
	}
	l.must(os.Mkdir(l.up.Data, 0o700))
	harness.Run(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=384m,mode=700", "tmpfs", l.up.Data)).Want(t, 0)
	l.t.Cleanup(func() { harness.Run(l.t, exec.Command("umount", "--lazy", l.up.Data)).Want(l.t, 0) })
	l.smallDisk = true
}

// fillDisk takes every free byte, and each that comes free, for up to three seconds.
func (l *local) fillDisk() fault {
	return fault{"a full disk", func(f *history.Fault) func() {
		f.LosesAttempts = true // The record of an attempt waits for room, and a kill can come first.
		file, err := os.Create(filepath.Join(l.up.Data, "filler"))
		l.must(err)
		block := make([]byte, 1<<20)
		fill := func() {
			for err = nil; err == nil; {
				_, err = file.Write(block)
			}
			if !errors.Is(err, syscall.ENOSPC) {
				l.t.Fatal(err)
			}
		}
		fill()
		lasts := time.Duration(1000+l.random.IntN(2000)) * time.Millisecond
		return func() {
			for end := time.Now().Add(lasts); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
				l.watch()
				fill()
			}
			l.must(errors.Join(file.Close(), os.Remove(file.Name())))
		}
	}}
}

// processes counts gitfn's children, dead ones that it has not waited for too. Each sandbox is one.
func (l *local) processes() (n int) {
	for parent := range strings.FieldsSeq(harness.Run(l.t, exec.Command("ps", "-A", "-o", "ppid=")).Want(l.t, 0)) {
		if parent == fmt.Sprint(l.up.PID()) {
			n++
		}
	}
	return n
}

func (l *local) archiveDir() string {
	return filepath.Join(l.up.Data, "storage", "objects", protocol.ArchivePrefix)
}

// passAnHour restarts gitfn with every archive as it would be after an hour without use.
func (l *local) passAnHour() {
	l.down()
	files, err := os.ReadDir(l.archiveDir())
	l.must(err)
	marks, then := map[string]time.Time{}, time.Now().Add(-61*time.Minute)
	for _, file := range files {
		marks[protocol.ArchivePrefix+file.Name()] = then
		l.must(os.Chtimes(filepath.Join(l.archiveDir(), file.Name()), then, then))
	}
	encoded, err := json.Marshal(marks)
	l.must(err)
	l.must(os.WriteFile(filepath.Join(l.up.Data, "reconciler", "unreferenced.json"), encoded, 0o600))
	l.start()
}

// strayArchives counts those that no Release of the Channel has a use for.
func (l *local) strayArchives() int {
	ctx, used := l.t.Context(), map[string]bool{}
	channels, err := l.api.Channels(harness.System).List(ctx, metav1.ListOptions{})
	l.must(err)
	kept := channels.Items[0].Spec.Serving
	for _, replaced := range channels.Items[0].Spec.Replaced {
		kept = append(kept, replaced.ReleaseReference)
	}
	for _, reference := range kept {
		object, err := l.api.Releases(harness.System).Get(ctx, reference.Name, metav1.GetOptions{})
		l.must(err)
		content, err := release.Decode(object)
		l.must(err)
		for _, name := range content.AllVersions() {
			version, err := l.api.FunctionVersions(harness.System).Get(ctx, name, metav1.GetOptions{})
			l.must(err)
			used[version.Spec.Code.Checksum.Sum] = true
			if artifact := version.Status.Artifact; artifact != nil {
				for _, sum := range artifact.Checksums() {
					used[sum.Sum] = true
				}
			}
		}
	}
	files, err := os.ReadDir(l.archiveDir())
	l.must(err)
	return len(slices.DeleteFunc(files, func(file os.DirEntry) bool { return used[file.Name()] }))
}
