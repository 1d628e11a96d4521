//go:build linux

package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// identity is the answer of testdata/identity.py. Only forks of one parent have the same Hash.
type identity struct {
	Hash, Random, Home, Cgroup string
	Rights                     map[string]string
}

// writeIdentities writes a function for each name, and one called fresh. Its variable is read
// only as Python starts, so it is never a fork.
func (m *machine) writeIdentities(names ...string) {
	need.Tool(m.t, "python3")
	code, err := os.ReadFile("testdata/identity.py")
	m.must(err)
	m.repo.Write("identity.py", string(code))
	specs := harness.Environment("python", "poolSize: 0") +
		harness.Function("fresh", "python", "identity.py", "env: [{name: TZ, value: UTC}]")
	for _, name := range names {
		specs += harness.Function(name, "python", "identity.py")
	}
	m.repo.Write("app.yaml", specs)
}

func (m *machine) identityOf(name string, headers ...string) (id identity) {
	m.t.Helper()
	answer := m.Get("/"+name, headers...)
	if err := json.Unmarshal([]byte(answer.Body), &id); err != nil {
		m.t.Fatalf("%s answered %d %q", name, answer.Status, answer.Body)
	}
	return id
}

func TestAForkIsConfinedLikeAnyProgram(t *testing.T) {
	t.Parallel()
	for name, newOne := range map[string]func(*testing.T) *machine{
		"own user": func(t *testing.T) *machine { return newMachine(t, thisKernel) },
		"other user, with a broker": func(t *testing.T) *machine {
			return newMachine(t, kernel{env: []string{"GITFN_LANDLOCK_ABI=2"}}).asOtherUser()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newOne(t)
			m.wrapper = []string{"sh", "-c", `exec "$@" 7< /etc/passwd`, "sh"}
			m.writeIdentities("a", "b", "c", "d", "e")
			m.deploy()
			a, b, fresh := m.identityOf("a"), m.identityOf("b"), m.identityOf("fresh")
			if a.Hash != b.Hash || a.Hash == fresh.Hash {
				t.Fatalf("a and b are no forks of one parent\n%s", m.Log())
			}
			if diff := cmp.Diff(fresh.Rights, a.Rights); diff != "" {
				t.Errorf("a fork differs from a program that its sandbox has started (-program +fork):\n%s", diff)
			}
			if files := a.Rights["kinds of open files"]; files != "['pipe', 'socket']" {
				t.Errorf("a function has the open files %s", files)
			}
			if a.Random == b.Random || a.Home == b.Home {
				t.Errorf("both forks have the random number %s or the home %s", a.Random, a.Home)
			}
			m.wantForksInTheirInitsNamespaces()

			// The first start after the parent's death finds out, and does without one.
			for _, helper := range []string{"forks.py", "gitfn-launcher"} {
				var pids []int
				// The short-lived processes between a parent and its fork have the same command line.
				poll.Until(t, helper+" has one process", func() bool {
					pids = m.Descendants(helper)
					return len(pids) == 1
				})
				m.must(syscall.Kill(pids[0], syscall.SIGKILL))
			}
			m.identityOf("c")
			if d, e := m.identityOf("d"), m.identityOf("e"); d.Hash != e.Hash || d.Hash == a.Hash {
				t.Errorf("d and e are no forks of a new parent\n%s", m.Log())
			}
			if again := m.identityOf("a"); again.Random != a.Random {
				t.Error("a fork has ended with its parent")
			}
		})
	}
}

func TestAPreviewSharesNoHashSeedWithProduction(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel)
	m.Args = append(m.Args, "--previews", "try")
	m.writeIdentities("a", "b")
	m.deploy()
	a, b, preview := m.identityOf("a"), m.identityOf("b"), m.identityOf("a", m.preview()...)
	if a.Hash != b.Hash || preview.Hash == a.Hash {
		t.Errorf("production hashes to %s and %s, and the preview to %s", a.Hash, b.Hash, preview.Hash)
	}
}

func (m *machine) wantForksInTheirInitsNamespaces() {
	m.t.Helper()
	namespaces := func(pid int) (all string) {
		for _, kind := range []string{"user", "mnt", "pid", "ipc"} {
			link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind)) // A trial may be ending.
			all += link
		}
		return all
	}
	if os.Geteuid() != 0 {
		return // Only root can look into an init.
	}
	inits := map[string]bool{}
	for _, pid := range m.Descendants("gitfn-sandbox") {
		inits[namespaces(pid)] = true
	}
	matched := 0
	for _, pid := range m.Descendants("serve.py") {
		if own := namespaces(pid); own != "" && inits[own] {
			matched++
		}
	}
	if matched < 3 {
		m.t.Errorf("of the three instances, %d are in the namespaces of an init", matched)
	}
}

// Each package that Go initialises before the init takes over adds to the start of every instance.
func TestAnInitTakesOverEarly(t *testing.T) {
	t.Parallel()
	cmd := &exec.Cmd{Path: harness.Binary(), Args: []string{"gitfn-sandbox"}, Env: []string{"GODEBUG=inittrace=1"}}
	socket, err := os.Open(os.DevNull) // It cannot read from that, and exits.
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	cmd.ExtraFiles = []*os.File{socket}
	trace, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(trace), "init os @") || strings.Contains(string(trace), "init regexp @") {
		t.Errorf("error: %v; it initialised:\n%s", err, trace)
	}
}

// usePythonWith gives gitfn a virtual environment that has a .pth file with this line.
func (m *machine) usePythonWith(line string) {
	venv := m.t.TempDir()
	harness.Run(m.t, exec.Command(need.Tool(m.t, "python3"), "-m", "venv", "--without-pip", venv)).Want(m.t, 0)
	packages, _ := filepath.Glob(venv + "/lib/python*/site-packages")
	m.write(packages[0]+"/extra.pth", line+"\n")
	m.Env = append(m.Env, "PATH="+venv+"/bin:"+os.Getenv("PATH"))
}

// `pip install -e` puts a project's folder on the import path in this way.
func TestNoParentImportsFromAFolderThatFunctionsCanWrite(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	m := newMachine(t, thisKernel, "--allow-write", project)
	m.usePythonWith(project)
	m.writeIdentities("a", "b")
	m.deploy()
	if m.identityOf("a").Hash == m.identityOf("b").Hash {
		t.Error("a and b are forks of a parent, which is outside every sandbox")
	}
}

func TestAPythonThatCannotBeForkedStillServes(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel)
	m.usePythonWith("import mmap, sys; sys.shared = mmap.mmap(-1, 1)")
	m.writeIdentities("a", "b")
	m.deploy()
	if m.identityOf("a").Hash == m.identityOf("b").Hash {
		t.Error("two functions have memory in common")
	}
	poll.Until(t, "the log says why", func() bool { return strings.Contains(m.Log(), "has shared memory") })
}

// Each instance pays for the packages that Go initialises before a sandbox's init takes over.
func TestAnInitTakesOverBeforeMostPackagesAreInitialised(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(harness.Binary())
	cmd.Args, cmd.Env = []string{"gitfn-sandbox"}, []string{"GODEBUG=inittrace=1"}
	trace := harness.Run(t, cmd).Want(t, 0, "init syscall ")
	for _, late := range []string{"crypto/rand", "net", "regexp"} {
		if strings.Contains(trace, "init "+late+" ") {
			t.Errorf("the init has waited for %s", late)
		}
	}
}
