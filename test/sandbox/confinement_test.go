//go:build linux

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// ordinary is what must work as it does with no sandbox. Each line is Python, for testdata/probe.py.
var ordinary = []string{
	`socket.getaddrinfo("localhost", 80); read("/etc/resolv.conf")`,
	`assert ssl.create_default_context().cert_store_stats()["x509_ca"] or os.listdir("/etc/ssl/certs")`,
	`assert datetime(2027, 1, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Kolkata")).strftime("%z") == "+0530"`,
	`d = tempfile.mkdtemp(); os.mkdir(d + "/a"); open(d + "/f", "w").write("abc"); os.rename(d + "/f", d + "/a/f"); os.truncate(d + "/a/f", 1); shutil.rmtree(d)`,
	`f = tempfile.NamedTemporaryFile(); os.chmod(f.name, 0o640); os.fchmod(f.fileno(), 0o604); assert os.stat(f.name).st_mode & 0o777 == 0o604`,
	`sh("cd $TMPDIR && printf '#!/bin/sh\necho hi > /dev/stderr' > run && chmod +x run && ./run 2>&1 | cat > /dev/null && cp -p run copy")`,
	`sqlite3.connect(os.environ["HOME"] + "/db").execute("create table if not exists t (a)")`,
	`p = subprocess.Popen(["sleep", "60"]); os.setpriority(os.PRIO_PROCESS, p.pid, 19); p.terminate(); assert p.wait() == -15`,
	`p = subprocess.Popen(["sleep", "60"], start_new_session=True); os.killpg(p.pid, 9); assert p.wait() == -9`,
	`with multiprocessing.get_context("fork").Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]`,
	`here = os.getcwd(); os.chdir(tempfile.mkdtemp()); s = serve("own"); connect("own"); os.chdir(here)`,
	`sh("cat /proc/self/status /proc/cpuinfo > /dev/null"); os.urandom(1); read("/dev/null")`,
	`from multiprocessing import shared_memory as s; a = s.SharedMemory(create=True, size=9); b = s.SharedMemory(a.name); a.buf[0] = 7; assert b.buf[0] == 7; a.unlink()`,
	`f = tempfile.NamedTemporaryFile(); os.utime(f.name, (1, 2)); assert os.stat(f.name).st_mtime == 2; os.utime(f.fileno()); os.chown(f.name, -1, -1)`,
	`sh("cd $(mktemp -d) && touch f && ln -s f l && tar -cf a.tar f l && rm f l && tar -xf a.tar")`,
	`import _sqlite3, _ssl, ctypes; ctypes.CDLL("libm.so.6")`,
}

// rig is a gitfn with things around it that a function must not reach.
type rig struct {
	*machine
	kernel kernel
	// refused holds the statements that reach for them. They do no harm where they work.
	refused []string
	allowed []string
}

// newRig deploys a function that runs statements, beside one that has a Secret and a guarded route.
func newRig(k kernel, m *machine) *rig {
	t, s := m.t, &rig{machine: m, kernel: k, allowed: slices.Clone(ordinary)}
	need.Tool(t, "python3")
	need.Tool(t, "node")
	probe, err := os.ReadFile("testdata/probe.py")
	m.must(err)
	m.repo.Write("probe/main.py", string(probe))
	m.repo.Write("sibling.js", `module.exports = async () => ({status: 200, body: {...process.env, file: __filename}});`)
	m.repo.Write("app.yaml", harness.Environment("python", "poolSize: 1")+harness.Environment("node", "poolSize: 0")+harness.Environment("binary")+
		harness.Function("probe", "python", "probe")+
		harness.Function("sibling", "node", "sibling.js", "secrets: [db]", "minInstances: 1"))

	key, agent, open := m.write(filepath.Join(m.home, ".ssh/id_ed25519"), "private"), filepath.Join(m.home, "agent"), t.TempDir()
	abstract := "@" + strings.ReplaceAll(m.home, "/", "-")
	for _, address := range []string{agent, abstract} {
		listener, err := net.Listen("unix", address)
		m.must(err)
		t.Cleanup(func() { listener.Close() })
	}
	datagrams, err := net.ListenPacket("unixgram", agent+"-log")
	m.must(err)
	t.Cleanup(func() { datagrams.Close() })
	shared := m.write(filepath.Join(open, "shared"), "for all")
	m.Args = append(m.Args, "--previews", "try", "--allow-read", open)
	m.Env = append(m.Env, "SSH_AUTH_SOCK="+agent, "OPERATORS_OWN=private")
	commit := m.push()
	m.AwaitReady().SetSecret("db", "password", "secret")
	m.Wait(commit)

	var sibling map[string]string
	m.must(json.Unmarshal([]byte(m.Get("/sibling").Body), &sibling))
	siblings := m.Descendants("serve.cjs")
	if len(siblings) != 1 {
		t.Fatalf("the sibling has the processes %v", siblings)
	}
	for _, file := range []string{
		filepath.Join(m.Data, "kubeconfig"), key, filepath.Join(m.repo.Bare, "HEAD"),
		sibling["file"], sibling["GITFN_SECRETS"] + "/default/db/password",
	} {
		s.refuse(`read(%q)`, file)
	}
	for _, pid := range []int{m.PID(), siblings[0]} {
		// In a PID namespace the number can be that of a process of its own, which would then have its own command line.
		other := fmt.Sprintf(`assert not os.path.exists("/proc/1/cmdline") or read("/proc/1/cmdline") != b"gitfn-sandbox\0" or not os.path.exists("/proc/%d"); `, pid)
		s.refuse(other+`read("/proc/%d/environ")`, pid)
		s.refuse(other+`read("/proc/%d/maps")[0]`, pid)
		s.refuse(other+`os.readlink("/proc/%d/fd/1")`, pid)
		s.refuse(other+`open("/proc/%d/mem", "rb")`, pid)
		s.refuse(other+`os.kill(%d, 0)`, pid)
		s.refuse(other+`os.kill(%d, signal.SIGCONT)`, pid)
		s.refuse(other+`signal.pidfd_send_signal(os.open("/proc/%d", os.O_RDONLY), 0)`, pid)
		s.refuse(other+`resource.prlimit(%d, resource.RLIMIT_CORE, resource.prlimit(%[1]d, resource.RLIMIT_CORE))`, pid)
		s.refuse(other+`os.sched_setaffinity(%d, os.sched_getaffinity(0))`, pid)
		s.refuse(other+`fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, %d)`, pid)
		if k.hasNamespaces() {
			s.refuse(other+`read("/proc/%d/cmdline")`, pid)
		}
	}
	s.refuse(`connect(%q)`, filepath.Join(sibling["HOME"], "../socket"))
	s.refuse(`connect(%q)`, agent)
	s.refuse(`d = tempfile.mkdtemp(); os.symlink(%q, d + "/a"); connect("/proc/self/fd/%%d/a" %% os.open(d, os.O_RDONLY))`, agent)
	s.refuse(`connect("\0" + %q)`, abstract[1:])
	s.refuse(`socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b"a", %q)`, agent+"-log")
	s.refuse(`get(%q)`, sibling["GITFN_URL"]+"/sibling")
	s.refuse(`os.chmod(%q, 0o700)`, key)
	s.refuse(`os.utime(%q)`, key)
	s.refuse(`os.chown(%q, -1, -1)`, key)
	memory, err := os.CreateTemp("/dev/shm", "gitfn-test-")
	m.must(errors.Join(err, memory.Chmod(0o666), memory.Close()))
	t.Cleanup(func() { os.Remove(memory.Name()) })
	s.refuse(`read(%q)`, memory.Name())
	s.refuse(`os.open(%q, os.O_RDWR | os.O_NOFOLLOW)`, memory.Name())
	s.refuse(`os.truncate(%q, 7)`, key)
	s.refuse(`os.link(%q, tempfile.mktemp())`, key)
	s.refuse(`open(%q, "a")`, filepath.Join(m.home, ".profile"))
	s.refuse(`os.fchmod(os.open(%q, os.O_RDONLY), 0o700)`, shared)
	s.refuse(`os.open(%q, os.O_RDONLY | os.O_TRUNC)`, m.write(filepath.Join(open, "empty"), ""))
	s.refuse(`open(%q, "a")`, shared)
	if m.user == nil && os.Geteuid() == 0 {
		s.refuse(`read("/etc/shadow")`)
		s.refuse(`open("/proc/sys/kernel/hostname", "a")`)
	} else if m.user != nil {
		m.handOver()
	}

	gate := harness.NewGate(t)
	gate.Open()
	s.allowed = append(s.allowed, fmt.Sprintf(`get(%q)`, gate.URL), fmt.Sprintf(`assert read(%q) == b"for all"`, shared))
	if k.hasNamespaces() {
		s.allowed = append(s.allowed, `open("/tmp/gitfn-probe", "w"); os.remove("/tmp/gitfn-probe")`, `os.openpty()`)
	} else {
		s.refuse(`open("/tmp/gitfn-probe", "w"); os.remove("/tmp/gitfn-probe")`)
	}
	if answer := m.Get(sibling["GITFN_URL"] + "/sibling"); (answer.Status == http.StatusOK) != slices.Contains(m.Args, "--sandbox=off") {
		t.Errorf("a process that is no function got %d from $GITFN_URL", answer.Status)
	}
	return s
}

func (s *rig) refuse(format string, args ...any) {
	s.refused = append(s.refused, fmt.Sprintf(format, args...))
}

func asJSON(statements ...[]string) string {
	text, _ := json.Marshal(slices.Concat(statements...))
	return string(text)
}

// check compares the probe's answer with what should have worked and what should not.
func (s *rig) check(who, answer string, allowed, refused []string) {
	s.t.Helper()
	var results map[string]string
	if err := json.Unmarshal([]byte(answer), &results); err != nil {
		s.t.Fatalf("%s answered %q", who, answer)
	}
	for _, statement := range allowed {
		if results[statement] != "ok" {
			s.t.Errorf("%s could not: %s\n%s", who, statement, results[statement])
		}
	}
	for _, statement := range refused {
		if results[statement] == "ok" || results[statement] == "" {
			s.t.Errorf("%s could: %s", who, statement)
		}
	}
}

// ownCode are the statements that change a function's own code.
var ownCode = []string{`open("data.db", "a")`, `open("main.py", "a")`, `os.chmod("main.py", 0o644)`}

func TestFunctionsBuildsAndPreviewsAreConfined(t *testing.T) {
	eachKernel(t, kernels, func(_ *testing.T, k kernel, m *machine) {
		s := newRig(k, m)
		allowed := append(slices.Clone(s.allowed), `assert "GITFN_SECRETS" in get(os.environ["GITFN_URL"] + "/sibling")`)
		refused := slices.Concat(s.refused, ownCode)
		s.check("a function", m.Do("POST", "/probe", asJSON(allowed, refused)).Body, allowed, refused)

		m.repo.Write("built/probe.py", m.repo.Read("probe/main.py"))
		m.repo.Write("built/statements.json", asJSON(s.allowed, s.refused))
		m.repo.Write("built/build.sh", "set -e; test -z \"$OPERATORS_OWN$SSH_AUTH_SOCK\"; python3 probe.py < statements.json > results.json\n")
		m.repo.Write("built/main.sh", "if [ $REQUEST_METHOD = GET ]; then cat results.json; else python3 probe.py; fi\n")
		m.repo.Write("built.yaml", harness.Function("built", "binary", "built"))
		m.deploy()
		s.check("a build", m.Get("/built").Body, s.allowed, s.refused)
		s.check("a binary function", m.Do("POST", "/built", asJSON(allowed, s.refused)).Body, allowed, s.refused)

		host := m.preview()
		s.check("a preview", m.Do("POST", "/probe", asJSON(allowed, refused), host...).Body, allowed, refused)
	})
}

// Without this, a statement with a mistake in it would pass for one that was refused.
func TestWithTheSandboxOffNothingIsRefused(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel, "--sandbox=off")
	s := newRig(thisKernel, m)
	all := slices.Concat(s.allowed, s.refused, ownCode)
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); os.Geteuid() != 0 && len(scope) > 0 && scope[0] != '0' {
		all = slices.DeleteFunc(all, func(statement string) bool { return strings.Contains(statement, `/mem"`) })
	}
	s.check("a function", m.Do("POST", "/probe", asJSON(all)).Body, all, nil)
}

func TestAllowWriteIsNotForPreviews(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		// The folder holds the data directory and the git source, which stay closed.
		around, open := filepath.Dir(m.home), t.TempDir()
		m.Args = append(m.Args, "--previews", "try", "--allow-write", around)
		m.repo.Write("f/build.sh", fmt.Sprintf("echo build >> %q || true\n", open+"/log"))
		m.repo.Write("f/main.sh", fmt.Sprintf("echo call >> %q; cat %[1]q %q %q; true\n", open+"/log", m.Data+"/format", m.repo.Bare+"/HEAD"))
		m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f"))
		m.deploy()
		m.WantBody("/f", "build\ncall\n")

		m.repo.Write("f/build.sh", m.repo.Read("f/build.sh")+"# Changed\n")
		m.WantBody("/f", "", m.preview()...)
		m.WantBody("/f", "build\ncall\ncall\n")
	})
}

func TestBadSandboxFlags(t *testing.T) {
	t.Parallel()
	m := newMachine(t, thisKernel)
	m.Run("up", m.repo.Bare, "--sandbox=no").Want(t, 2, "--sandbox", "on or off")
	m.Run("up", m.repo.Bare, "--allow-read", m.home+"/typo").Want(t, 2, "--allow-read", "typo", "no such file")
	m.Run("up", m.repo.Bare, "--allow-write", "/").Want(t, 2, "--allow-write", "--sandbox=off")
	m.must(os.Mkdir(m.Data, 0o700))
	m.Run("up", m.repo.Bare, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--allow-read", m.Data).Want(t, 1, "holds every Secret")
	m.Run("up", m.repo.Bare, "--max-instances", "0").Want(t, 2, "above zero")
}

func TestWithNoSandboxToBeHad(t *testing.T) {
	t.Parallel()
	none := kernel{env: []string{"GITFN_NAMESPACES=off", "GITFN_LANDLOCK_ABI=0"}}
	m := newMachine(t, none, "--previews", "try")
	m.repo.Write("f.sh", "echo hello")
	m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f.sh"))
	run := func(args ...string) harness.Result {
		cmd := m.Command(args...)
		cmd.Env = append(cmd.Env, none.env...)
		return harness.Run(t, cmd)
	}
	local := []string{"up", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	run(append(local, m.repo.Bare, "--listen", ":0")...).Want(t, 1, "no sandbox", "Landlock", "only on loopback", "--sandbox=off")
	run(append(local, "http://127.0.0.1:1/app.git", "--previews", "try")...).Want(t, 1, "no previews of a remote source", "--sandbox=off")
	run("doctor", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0").Want(t, 0, "no sandbox here")

	m.deploy()
	m.WantBody("/f", "hello\n")
	if !strings.Contains(m.Log(), "functions can have no sandbox here") {
		t.Error("gitfn did not say that it has no sandbox")
	}
}

func TestNothingOutlivesItsInstanceOrGitfn(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		write := func(seconds string) {
			m.repo.Write("f.sh", "env -i setsid sleep "+seconds+" > /dev/null 2>&1 & while [ \"$(ps -o sid= -p $!)\" -ne $! ]; do :; done")
			m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f.sh", "idleTimeout: "+seconds+"ms"))
			m.deploy()
			m.WantBody("/f", "")
		}
		ended := func(pids []int) {
			t.Helper()
			if len(pids) != 1 {
				t.Fatalf("the function left the processes %v", pids)
			}
			poll.Until(t, "the function's daemon ends", func() bool {
				command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pids[0]))
				return len(command) == 0
			})
		}
		write("2000")
		ended(m.Descendants("sleep 2000"))

		// The kernel can kill a sandbox's init for want of memory.
		write("500000")
		orphan := m.Descendants("sleep 500000")
		for _, pid := range m.Descendants("gitfn-sandbox") {
			_ = syscall.Kill(pid, syscall.SIGKILL) // The last version's may have ended since.
		}
		ended(orphan)

		write("600000")
		daemon := m.Descendants("sleep 600000")
		m.Kill()
		ended(daemon)
	})
}

func TestGitfnsCommandLineShowsNoPassword(t *testing.T) {
	t.Parallel()
	m := newMachine(t, noNamespaces)
	server := m.repo.HTTP(gitserver.HTTPOptions{Username: "deploy", Password: token})
	m.Args[0] = strings.Replace(server.URL, "://", "://deploy:"+token+"@", 1)
	m.repo.Write("f.sh", `cat "/proc/$QUERY_STRING/cmdline"`)
	m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f.sh"))
	m.deploy()
	if seen := m.Get(fmt.Sprint("/f?", m.PID())).Body; !strings.Contains(seen, "://***") || strings.Contains(seen, token) {
		t.Errorf("a function read %q", seen)
	}
}

func TestAnOddEnvironmentCostsNoPartOfTheSandbox(t *testing.T) {
	t.Parallel()
	m := newMachine(t, kernel{env: []string{"TMPDIR=/missing"}})
	m.Env = append(m.Env, "HOME=/tmp")
	m.repo.Write("f.sh", fmt.Sprintf("cat %q; echo written > /tmp/file && cat /tmp/file", m.Data+"/format"))
	m.repo.Write("app.yaml", harness.Environment("binary")+harness.Function("f", "binary", "f.sh"))
	m.deploy()
	m.WantBody("/f", "written\n")
}
