//go:build linux

// Package sandbox tests what confines and bounds functions under `gitfn up`, on the real binary.
package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

func TestMain(m *testing.M) { harness.Main(m) }

// kernel is what a user's machine gives to build a sandbox from.
type kernel struct {
	name string
	env  []string
}

var (
	thisKernel   = kernel{"this kernel", nil}
	noNamespaces = kernel{"no namespaces", []string{"GITFN_NAMESPACES=off"}}
	oldest       = kernel{"no namespaces, Landlock 2", []string{"GITFN_NAMESPACES=off", "GITFN_LANDLOCK_ABI=2"}}
	kernels      = []kernel{
		thisKernel,
		{"Landlock 2", []string{"GITFN_LANDLOCK_ABI=2"}},
		{"no Landlock", []string{"GITFN_LANDLOCK_ABI=0"}},
		noNamespaces,
		{"no namespaces, Landlock 6", []string{"GITFN_NAMESPACES=off", "GITFN_LANDLOCK_ABI=6"}},
		oldest,
	}
)

func (k kernel) hasNamespaces() bool { return !slices.Contains(k.env, "GITFN_NAMESPACES=off") }

// machine is a `gitfn up` that has not been started, with its repository and its operator's home.
type machine struct {
	*harness.Up
	t    *testing.T
	repo *gitserver.Repo
	home string
	// user is who gitfn runs as, or nil for the tests' own user.
	user *syscall.Credential
	// wrapper is a command that gitfn's own is appended to. It runs as the tests' own user.
	wrapper []string
}

func newMachine(t *testing.T, k kernel, flags ...string) *machine {
	t.Helper()
	m := &machine{t: t, repo: gitserver.New(t), home: t.TempDir()}
	m.Up = harness.New(t, append([]string{m.repo.Bare}, flags...)...)
	m.Shared = ""
	m.Env = slices.Concat(k.env, []string{"HOME=" + m.home, "XDG_CONFIG_HOME=", "XDG_CACHE_HOME="})
	m.Launch = func(cmd *exec.Cmd) {
		if m.user != nil {
			id := fmt.Sprint(m.user.Uid)
			cmd.Path = need.Tool(t, "setpriv")
			cmd.Args = slices.Concat([]string{cmd.Path, "--reuid", id, "--regid", id, "--clear-groups", m.handOver()}, cmd.Args[1:])
		}
		if m.wrapper != nil {
			cmd.Path, cmd.Args = need.Tool(t, m.wrapper[0]), slices.Concat(m.wrapper, cmd.Args)
		}
	}
	return m
}

var users atomic.Uint32

// asOtherUser has gitfn run as a user that is not root, and that has no other process.
func (m *machine) asOtherUser() *machine {
	if os.Geteuid() != 0 {
		need.Lacking(m.t, "root, to become another user")
	}
	id := 61000 + uint32(os.Getpid()%40)*100 + users.Add(1)
	m.user = &syscall.Credential{Uid: id, Gid: id}
	return m
}

// handOver gives all the test's files to the user, and returns a gitfn that the user can run.
func (m *machine) handOver() (program string) {
	program = filepath.Join(filepath.Dir(m.home), "gitfn")
	if _, err := os.Stat(program); err != nil {
		harness.Run(m.t, exec.Command("cp", harness.Binary(), program)).Want(m.t, 0)
	}
	m.must(filepath.WalkDir(filepath.Dir(m.home), func(path string, _ fs.DirEntry, _ error) error {
		if path == m.repo.Bare || path == m.repo.Work {
			return fs.SkipDir // Git would no longer let the test use them. Anyone can read them.
		}
		return os.Lchown(path, int(m.user.Uid), int(m.user.Gid))
	}))
	return program
}

// eachKernel runs a test on each of the kernels, as the tests' own user and as another.
func eachKernel(t *testing.T, kernels []kernel, test func(t *testing.T, k kernel, m *machine)) {
	t.Parallel()
	for _, k := range kernels {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(t, k, newMachine(t, k))
		})
		t.Run(k.name+", other user", func(t *testing.T) {
			t.Parallel()
			test(t, k, newMachine(t, k).asOtherUser())
		})
	}
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// write writes a file that only its owner can read, with the folders above it.
func (m *machine) write(path, content string) string {
	m.t.Helper()
	m.must(os.MkdirAll(filepath.Dir(path), 0o700))
	m.must(os.WriteFile(path, []byte(content), 0o700))
	return path
}

// deploy commits the work tree, starts gitfn if it does not run, and waits until that is live.
func (m *machine) deploy() {
	m.t.Helper()
	m.Wait(m.push())
}

func (m *machine) push() (commit string) {
	m.t.Helper()
	commit = m.repo.CommitAndPush("Change")
	if m.URL == "" {
		m.Start()
	}
	return commit
}

// reject is deploy for a commit that must be rejected with each of the texts.
func (m *machine) reject(texts ...string) {
	m.t.Helper()
	m.Run("wait", m.push(), "--timeout", "2m").Want(m.t, 1, texts...)
}

// preview commits the work tree to the branch "try", and waits until its preview serves. It returns the headers that reach it.
func (m *machine) preview() (headers []string) {
	m.t.Helper()
	m.repo.Git("commit", "--quiet", "--all", "--allow-empty", "--message", "Try")
	m.repo.Git("push", "--quiet", "--force", m.repo.Bare, "HEAD:refs/heads/try")
	m.Wait(strings.TrimSpace(m.repo.Git("rev-parse", "HEAD")))
	return []string{"Host", "try.localhost"}
}
