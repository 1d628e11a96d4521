//go:build linux

package sandbox

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// capWithCgroup starts gitfn in a new cgroup below this one, which has one limit. It is
// the machine that the test fills, and keeps a failure from filling the real one.
func (m *machine) capWithCgroup(controller string, most int) (setLimit func(int)) {
	m.t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	m.must(err)
	parent, file := "/sys/fs/cgroup", controller+".max" // In version 2, only the root can have both processes and limited groups.
	for line := range strings.Lines(string(own)) {
		if _, path, found := strings.Cut(strings.TrimSpace(line), ":"+controller+":"); found {
			parent, file = filepath.Join(parent, controller, path), strings.Replace(file, "memory.max", "memory.limit_in_bytes", 1)
		}
	}
	group, err := os.MkdirTemp(parent, "gitfn-test-")
	if err != nil {
		need.Lacking(m.t, "the right to make a cgroup")
	}
	m.t.Cleanup(func() {
		if m.URL != "" {
			m.Kill()
		}
		poll.Until(m.t, "the cgroup is empty", func() bool { return os.Remove(group) == nil })
	})
	setLimit = func(most int) { m.must(os.WriteFile(filepath.Join(group, file), []byte(strconv.Itoa(most)), 0)) }
	setLimit(most)
	m.must(os.Chmod(group, 0o755))
	m.wrapper = append(m.wrapper, "sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, group)
	return setLimit
}

// withNeighbour writes the specs of a function, and of a quiet one that counts its calls.
func (m *machine) withNeighbour(language, file, code string, more ...string) {
	need.Tool(m.t, "node")
	m.repo.Write(file, code)
	m.repo.Write("quiet.js", `let calls = 0; module.exports = async () => ({status: 200, body: String(++calls)});`)
	m.repo.Write("app.yaml", harness.Object("Environment", "quiet", "runtime: {language: node}", "poolSize: 0")+harness.Function("quiet", "quiet", "quiet.js")+
		harness.Environment(language, "poolSize: 1")+harness.Function("greedy", language, file, more...))
}

// burst sends requests at once. The function that it returns waits for them, and counts their statuses.
func (m *machine) burst(count int, paths ...string) (statuses func() map[int]int) {
	var all sync.WaitGroup
	answers := make([]harness.Answer, count)
	for i := range count {
		all.Go(func() { answers[i], _ = harness.Send("GET", m.URL+paths[i%len(paths)], "") })
	}
	return func() map[int]int {
		all.Wait()
		counts := map[int]int{}
		for _, answer := range answers {
			counts[answer.Status]++
		}
		return counts
	}
}

func TestOneBoundOnInstances(t *testing.T) {
	t.Parallel()
	need.Tool(t, "python3")
	m, gate := newMachine(t, thisKernel, "--max-instances", "6"), harness.NewGate(t)
	m.repo.Write("slow.py", fmt.Sprintf("import urllib.request\ndef main():\n    urllib.request.urlopen(%q)\n    return 'done'\n", gate.URL))
	specs := harness.Environment("python")
	for _, name := range []string{"a", "b", "c"} {
		specs += harness.Function(name, "python", "slow.py")
	}
	m.repo.Write("app.yaml", specs)
	m.deploy()

	statuses := m.burst(120, "/a", "/b", "/c")
	poll.Until(t, "six requests run, and no other instance waits", func() bool { return gate.Arrived() >= 6 && len(m.Descendants("serve.py")) == 6 })
	poll.Until(t, "the others wait", func() bool { return m.Metric("gitfn_requests_waiting") == 114 })
	if arrived, processes := gate.Arrived(), m.Descendants("serve.py"); arrived != 6 || len(processes) != 6 {
		t.Errorf("%d requests run, in the processes %v", arrived, processes)
	}
	gate.Open()
	if got := statuses(); got[http.StatusOK] != 120 {
		t.Errorf("the statuses were %v", got)
	}

	m.repo.Write("more.yaml", harness.Function("d", "python", "slow.py", "minInstances: 7"))
	m.reject("minInstances is 7", "--max-instances")
}

func TestABurstOnABinaryFunctionEndsIn429(t *testing.T) {
	t.Parallel()
	need.Tool(t, "curl")
	m, gate := newMachine(t, thisKernel, "--max-instances", "8"), harness.NewGate(t)
	m.capWithCgroup("pids", 400)
	m.withNeighbour("binary", "greedy.sh", "exec curl --silent "+gate.URL)
	m.repo.Write("other.sh", "echo other")
	m.repo.Write("other.yaml", harness.Function("other", "binary", "other.sh")+harness.Function("second", "binary", "greedy.sh"))
	m.deploy()

	statuses := m.burst(400, "/greedy")
	poll.Until(t, "the function runs its share", func() bool { return gate.Arrived() == 6 })
	second := m.burst(20, "/second")
	poll.Until(t, "a second flood gets some of the rest", func() bool { return gate.Arrived() == 7 })
	defer second()
	defer gate.Open()
	m.WantBody("/quiet", "1")
	m.WantBody("/other", "other\n")
	m.AwaitOutput([]string{"logs", "greedy"}, "a request was refused", "--max-instances")
	if gate.Arrived() != 7 {
		t.Errorf("%d programs ran at once", gate.Arrived())
	}
	gate.Open()
	if got := statuses(); got[http.StatusTooManyRequests] == 0 || got[http.StatusOK]+got[http.StatusTooManyRequests] != 400 {
		t.Errorf("the statuses were %v", got)
	}
}

// forkLoop leaves as many processes as it can start, up to a number far over the tests' cap.
const forkLoop = `#!/usr/bin/env python3
import os, sys, time
for _ in range(2000):
    try:
        if os.fork() == 0:
            os.setsid()
            os.closerange(0, 3)
            os.execv("/bin/sleep", ["sleep", "100"])
    except BlockingIOError:
        break
print("no more forks", file=sys.stderr, flush=True)
time.sleep(100)
`

func TestAForkLoopHarmsOnlyItsFunction(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, noNamespaces}, func(t *testing.T, k kernel, m *machine) {
		need.Tool(t, "python3")
		m.capWithCgroup("pids", 600)
		m.withNeighbour("binary", "greedy.py", forkLoop)
		m.deploy()
		m.WantBody("/quiet", "1")

		statuses := m.burst(1, "/greedy")
		if k.hasNamespaces() {
			m.AwaitOutput([]string{"logs", "greedy"}, "no more forks")
			if got := m.Get("/greedy"); got.Status != http.StatusTooManyRequests {
				t.Errorf("with no process left to start, the function answered %d", got.Status)
			}
		} else {
			m.AwaitOutput([]string{"logs", "greedy"}, "too many processes")
		}
		m.WantBody("/quiet", "2")
		m.repo.Write("greedy.py", "echo mended")
		m.deploy()
		m.WantBody("/greedy", "mended\n")
		m.Kill()
		statuses()
	})
}

// A fork loop can take the machine's last process before the watchdog stops it. A Go program,
// as gitfn and each sandbox's init are, crashes if it then needs another thread.
func TestAFunctionServesOnWhileNoThreadCanStart(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, noNamespaces}, func(t *testing.T, _ kernel, m *machine) {
		setLimit := m.capWithCgroup("pids", 600)
		m.withNeighbour("binary", "greedy.sh", "echo ran")
		// Without namespaces, the init answers each chmod, and here gets them from many threads at once.
		m.repo.Write("quiet.js", `let calls = 0; module.exports = async () => {
			await Promise.all(Array.from({length: 16}, () => require("fs").promises.chmod(process.env.TMPDIR, 0o700)));
			return {status: 200, body: String(++calls)};
		};`)
		m.deploy()
		m.WantBody("/quiet", "1")

		// Whether gitfn needs one of its own spares below is a matter of chance.
		if threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", m.PID())); len(threads) < 32 {
			t.Errorf("gitfn has %d threads, so too few to spare", len(threads))
		}
		setLimit(1)
		const rounds, each = 30, 8
		for range rounds {
			if got := m.burst(each, "/quiet")(); got[http.StatusOK] != each {
				t.Fatalf("the statuses were %v", got)
			}
		}
		setLimit(600)
		m.WantBody("/quiet", strconv.Itoa(rounds*each+2))
	})
}

func TestTheLargestFunctionGoesWhenMemoryRunsOut(t *testing.T) {
	const step = "import mmap, os, time\nheld = []\ndef main():\n    for _ in range(400):\n        %s\n        time.sleep(0.01)\n    return 'survived'\n"
	for name, take := range map[string]string{
		"heap":   `held.append(b"x" * (5 << 20))`,
		"shared": `held.append(mmap.mmap(-1, 5 << 20)); held[-1].write(b"x" * (5 << 20))`,
		"memfd":  `os.write(os.memfd_create("a"), b"x" * (5 << 20))`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			need.Tool(t, "python3")
			m := newMachine(t, thisKernel).asOtherUser()
			m.capWithCgroup("memory", 1<<30)
			m.withNeighbour("python", "greedy.py", fmt.Sprintf(step, take))
			m.deploy()
			m.WantBody("/quiet", "1")
			if answer := m.Get("/greedy"); answer.Status != http.StatusBadGateway {
				t.Errorf("got %d %s", answer.Status, answer.Body)
			}
			m.AwaitOutput([]string{"logs", "greedy"}, "out of memory")
			m.WantBody("/quiet", "2")
		})
	}
}

// onSmallDisk puts gitfn's data directory and its temporary files on a disk of 600 MiB, which only gitfn has mounted.
// The function that it returns gives the tests' path to a file there.
func (m *machine) onSmallDisk() (inside func(name string) string) {
	small, err := os.MkdirTemp("", "small")
	m.must(err)
	m.t.Cleanup(func() { os.Remove(small) })
	if exec.Command(need.Tool(m.t, "unshare"), "--map-root-user", "--mount", "true").Run() != nil {
		need.Lacking(m.t, "user namespaces")
	}
	m.wrapper = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=600m small "$0" && exec "$@"`, small}
	m.Args, m.Env = append(m.Args, "--data", small+"/data"), append(m.Env, "TMPDIR="+small)
	return func(name string) string { return fmt.Sprintf("/proc/%d/root%s/%s", m.PID(), small, name) }
}

func TestABuildThatFillsTheDiskIsRejectedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel)
	inside := m.onSmallDisk()
	m.repo.Write("f/build.sh", `while head -c 2000000 /dev/zero >> "$XDG_CACHE_HOME/big"; do sleep 0.01; done; sleep 60`)
	m.repo.Write("f/main.sh", "echo built")
	m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f"))
	commit := m.push()
	m.Run("wait", commit, "--data", inside("data")).Want(t, 1, "out of disk space")
	if left, _ := filepath.Glob(inside("data/run/builds/caches/*/*/big")); len(left) > 0 {
		t.Errorf("the build has left %s", left)
	}
	m.repo.Write("f/build.sh", "true")
	m.Wait(m.push(), "--data", inside("data"))
}

func TestDataThatDoesNotGrowIsNoOffence(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel)
	inside := m.onSmallDisk()
	// The pause gives the watchdog, which measures every 2 s while the disk is short, its chance to go wrong.
	m.repo.Write("f.sh", `sleep 3; touch "$GITFN_DATA_DIR/small" && echo fine`)
	m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f.sh", "data: true"))
	m.Args = append(m.Args, "--trial", "None")
	m.Wait(m.push(), "--data", inside("data"))
	var disk syscall.Statfs_t
	m.must(syscall.Statfs(inside("."), &disk))
	m.write(inside("data/functions/default/f/large"), strings.Repeat("x", int(disk.Bavail)*int(disk.Bsize)-70<<20))
	m.WantBody("/f", "fine\n")
}

func TestAFunctionThatFillsTheDiskIsStopped(t *testing.T) {
	const step = "import os, tempfile, time\ndef main():\n    file = %s\n    for _ in range(400):\n        file.write(bytes(2 << 20))\n        time.sleep(0.01)\n"
	for name, open := range map[string]string{
		"TMPDIR":         `open(os.environ["TMPDIR"] + "/a", "wb")`,
		"a nameless one": `tempfile.TemporaryFile()`,
		"its data":       `open(os.environ["GITFN_DATA_DIR"] + "/a", "ab")`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			need.Tool(t, "python3")
			m := newMachine(t, thisKernel)
			inside := m.onSmallDisk()
			m.withNeighbour("python", "greedy.py", fmt.Sprintf(step, open), "data: true")
			commit := m.push()
			data := []string{"--data", inside("data")}
			m.Wait(commit, data...)

			m.WantBody("/quiet", "1")
			if answer := m.Get("/greedy"); answer.Status != http.StatusBadGateway {
				t.Errorf("got %d %s", answer.Status, answer.Body)
			}
			m.AwaitOutput(append([]string{"logs", "greedy"}, data...), "out of disk space")
			if name == "its data" { // That stays, so the next instance must not go on.
				m.Get("/greedy")
				m.AwaitOutput(append([]string{"logs", "greedy"}, data...), "is read-only for this instance")
			}
			m.WantBody("/quiet", "2")
			m.repo.Write("greedy.py", "def main():\n    return 'mended'\n")
			m.Wait(m.push(), data...)
			m.WantBody("/greedy", "mended")
		})
	}
}

const spinUntilLowered = `import os, time
def main():
    end = time.time() + 30
    while time.time() < end:
        if os.getpriority(os.PRIO_PROCESS, 0) > %s:
            return "lowered"
    return "never lowered", 500
`

// How much the neighbour then gets is for BenchmarkNeighbour to measure.
func TestASpinningFunctionYieldsTheProcessors(t *testing.T) {
	t.Parallel()
	need.Tool(t, "python3")
	nice := func(pid int) string {
		return strings.TrimSpace(harness.Run(t, exec.Command("ps", "-o", "nice=", "-p", strconv.Itoa(pid))).Want(t, 0))
	}
	m, spinners := newMachine(t, thisKernel).asOtherUser(), 2*runtime.NumCPU()
	m.withNeighbour("python", "greedy.py", fmt.Sprintf(spinUntilLowered, nice(os.Getpid())),
		fmt.Sprint("minInstances: ", spinners), fmt.Sprint("maxInstances: ", spinners))
	m.deploy()
	m.WantBody("/quiet", "1")
	if got := m.burst(spinners, "/greedy")(); got[http.StatusOK] != spinners {
		t.Errorf("not every call had its priority lowered: %v", got)
	}
	if quiet := m.Descendants("serve.cjs"); slices.ContainsFunc(quiet, func(pid int) bool { return nice(pid) != nice(m.PID()) }) {
		t.Error("the quiet function's priority has changed too")
	}
}

// It plays systemd, which hands a unit with Delegate=yes a cgroup that belongs to the unit's user.
func TestEachSandboxGetsACgroupWhereOneIsDelegated(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel).asOtherUser()
	root := "/sys/fs/cgroup"
	if _, err := os.Stat(root + "/unified"); err == nil {
		root += "/unified" // The controllers are then in version 1, and the groups bound nothing.
	}
	group, err := os.MkdirTemp(root, "gitfn-test-")
	if err != nil {
		need.Lacking(t, "the right to make a cgroup")
	}
	t.Cleanup(func() {
		m.Kill()
		poll.Until(t, "the cgroups are empty", func() bool { return exec.Command("find", group, "-type", "d", "-delete").Run() == nil })
	})
	harness.Run(t, exec.Command("chown", "-R", fmt.Sprint(m.user.Uid), group)).Want(t, 0)
	const delegate = `mount --bind "$0" /sys/fs/cgroup && echo $$ > "/sys/fs/cgroup/$1/cgroup.procs" && shift && exec "$@"`
	m.wrapper = []string{"unshare", "--mount", "sh", "-c", delegate, root, filepath.Base(group)}
	m.repo.Write("f.sh", "grep ^0:: /proc/self/cgroup")
	m.repo.Write("shell.yaml", harness.Environment("binary", "poolSize: 0")+harness.Function("f", "binary", "f.sh", "idleTimeout: 3s"))
	m.writeIdentities("a", "b")
	m.deploy()

	a, b := m.identityOf("a"), m.identityOf("b")
	if a.Hash != b.Hash || a.Cgroup == b.Cgroup || !strings.Contains(a.Cgroup, "/sandboxes/") {
		t.Errorf("two forks have the hashes %s and %s, and the cgroups\n%s\n%s", a.Hash, b.Hash, a.Cgroup, b.Cgroup)
	}

	own := root + strings.TrimSpace(strings.TrimPrefix(m.Get("/f").Body, "0::"))
	if filepath.Dir(own) != group+"/sandboxes" {
		t.Fatalf("the function is in %s", own)
	}
	if processes, _ := os.ReadFile(group + "/gitfn/cgroup.procs"); !slices.Contains(strings.Fields(string(processes)), strconv.Itoa(m.PID())) {
		t.Errorf("gitfn's own group has the processes %q", processes)
	}
	controllers, _ := os.ReadFile(group + "/cgroup.controllers")
	for controller, file := range map[string]string{"pids": own + "/pids.max", "memory": group + "/sandboxes/memory.max", "cpu": own + "/cpu.weight"} {
		if limit, _ := os.ReadFile(file); slices.Contains(strings.Fields(string(controllers)), controller) && !regexp.MustCompile(`^\d+\n$`).Match(limit) {
			t.Errorf("%s holds %q", file, limit)
		}
	}
	poll.Until(t, "the group goes with its instance", func() bool {
		_, err := os.Stat(own)
		return err != nil
	})
}
