package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/sandbox/initproc"
)

// errGone is the error of a sandbox whose init has ended.
var errGone = errors.New("the sandbox has ended")

// initProcess is the process of a sandbox's init.
type initProcess interface {
	pid() int
	kill()
	wait()
}

// Box is one sandbox.
type Box struct {
	policy *Policy
	init   initProcess
	conn   *initproc.Conn
	// cgroup is the folder of its cgroup, if it has one.
	cgroup string
	// gone is closed once the init has exited. Every program has too, unless an init with no
	// namespaces was killed. The launcher then ends the rest a moment later.
	gone chan struct{}

	mu      sync.Mutex
	rules   []initproc.Rule
	lastID  int
	replies map[int]chan initproc.Reply
}

// Open makes a sandbox, which the caller must close. dir is an empty folder for its
// private /tmp and the like. cgroup is the open folder of the cgroup to run in, or nil.
func (p *Policy) Open(dir string, paths Paths, cgroup *os.File) (*Box, error) {
	setup := initproc.Setup{
		Landlock: p.support.Landlock, Tasks: sharedTaskLimit(), SharedMemory: filepath.Join(dir, "shm"),
	}
	rules := []initproc.Rule{{Path: "/proc", Source: "/proc", Access: initproc.Read}}
	if p.support.Namespaces {
		// The step is wide enough that the programs of one sandbox seldom reach those of the next.
		setup.Root, setup.Tasks, setup.FirstPID = filepath.Join(dir, "root"), p.tasks, 17*int(p.opened.Add(1))
		var err error
		if rules, err = privateFolders(dir); err != nil {
			return nil, err
		}
	}
	b := &Box{policy: p, gone: make(chan struct{}), replies: map[int]chan initproc.Reply{}}
	if cgroup != nil {
		b.cgroup = cgroup.Name()
	}
	var err error
	if b.init, b.conn, err = p.startInit(cgroup); err != nil {
		return nil, fmt.Errorf("start a sandbox: %w", err)
	}
	go b.receive()
	rules = b.plan(slices.Concat(rules, p.rules, rulesFor(paths)))
	if _, _, _, err := b.call(initproc.Request{Setup: &setup, Rules: rules}); err != nil {
		b.Close()
		return nil, fmt.Errorf("set up a sandbox: %w", err)
	}
	return b, nil
}

// sharedTaskLimit is for sandboxes whose processes count together with all others of
// the user. They are refused a new one while gitfn can still start a thread.
func sharedTaskLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur/8*7, math.MaxInt32))
}

// privateFolders makes what a sandbox with namespaces has of its own. They are
// plain folders, and no file systems in memory, so that the watchdog can measure them.
func privateFolders(dir string) ([]initproc.Rule, error) {
	rules := []initproc.Rule{
		{Path: "/tmp", Source: filepath.Join(dir, "tmp"), Access: initproc.Write},
		{Path: "/var/tmp", Source: filepath.Join(dir, "var-tmp"), Access: initproc.Write},
		{Path: "/dev/shm", Source: filepath.Join(dir, "shm"), Access: initproc.Write},
	}
	err := os.Mkdir(filepath.Join(dir, "root"), 0o700)
	for _, rule := range rules {
		err = errors.Join(err, os.Mkdir(rule.Source, 0o700))
	}
	for link, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		rules = append(rules, initproc.Rule{Path: "/dev/" + link, Source: target, Access: initproc.Link})
	}
	return rules, err
}

// plan notes rules, and returns what the init must do for them.
func (b *Box) plan(rules []initproc.Rule) []initproc.Rule {
	b.mu.Lock()
	earlier := b.rules
	b.rules = slices.Concat(earlier, rules)
	b.mu.Unlock()
	if b.policy.support.Namespaces {
		return mountsFor(earlier, rules)
	}
	return landlockRules(rules, b.policy.hidden)
}

// Allow opens more paths: to the programs that start later, and with namespaces to those that run too.
func (b *Box) Allow(paths Paths) error {
	rules := b.plan(rulesFor(paths))
	if len(rules) == 0 {
		return nil
	}
	_, _, _, err := b.call(initproc.Request{Rules: rules})
	return err
}

// Program is a process that was started in a sandbox.
type Program struct {
	box   *Box
	id    int
	ended <-chan initproc.Reply
}

// Start starts a program as the leader of a process group. files become its 0, 1, 2 and so on.
// port is nil unless the program is a server.
func (b *Box) Start(args, env []string, dir string, files []*os.File, port *Port) (*Program, error) {
	fds := descriptorsOf(files)
	start := &initproc.Start{Args: args, Env: env, Dir: dir, Files: len(fds)}
	if port != nil {
		start.Port, fds = &port.Port, append(fds, port.sockets...)
	}
	return b.start(start, fds)
}

func descriptorsOf(files []*os.File) (fds []int) {
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	return fds
}

func (b *Box) start(start *initproc.Start, fds []int) (*Program, error) {
	id, _, replies, err := b.call(initproc.Request{Start: start}, fds...)
	if err != nil {
		return nil, err
	}
	return &Program{box: b, id: id, ended: replies}, nil
}

// Signal signals the program's group, unless the program has ended.
func (p *Program) Signal(signal syscall.Signal) {
	_ = p.box.conn.Send(initproc.Request{ID: p.id, Signal: signal}) // It fails only if the sandbox has ended.
}

// Wait returns once the program has ended. The rest of its group is killed then.
func (p *Program) Wait() syscall.WaitStatus {
	defer p.box.forget(p.id)
	if reply, err := p.box.await(p.ended); err == nil {
		return reply.Status
	}
	return syscall.WaitStatus(syscall.SIGKILL)
}

// call sends a request, and waits for its first reply.
func (b *Box) call(
	request initproc.Request, files ...int,
) (id int, first initproc.Reply, later <-chan initproc.Reply, err error) {
	replies := make(chan initproc.Reply, 2)
	b.mu.Lock()
	b.lastID++
	request.ID, b.replies[b.lastID] = b.lastID, replies
	b.mu.Unlock()

	if err = b.conn.Send(request, files...); err == nil {
		first, err = b.await(replies)
	}
	if err != nil || request.Start == nil {
		b.forget(request.ID)
	}
	return request.ID, first, replies, err
}

func (b *Box) await(replies <-chan initproc.Reply) (reply initproc.Reply, err error) {
	select {
	case reply = <-replies:
	case <-b.gone:
		if len(replies) == 0 {
			return reply, errGone
		}
		reply = <-replies
	}
	switch {
	case reply.Errno != 0:
		return reply, fmt.Errorf("%s: %w", reply.Failed, reply.Errno)
	case reply.Failed != "":
		return reply, errors.New(reply.Failed)
	}
	return reply, nil
}

func (b *Box) forget(id int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.replies, id)
}

// receive hands out the replies until the init has gone.
func (b *Box) receive() {
	for {
		reply, err := b.conn.ReceiveReply()
		if err != nil {
			break
		}
		b.mu.Lock()
		replies := b.replies[reply.ID]
		b.mu.Unlock()
		if replies != nil {
			replies <- reply
		}
	}
	_ = b.conn.Close()
	b.init.wait() // How it ended says nothing about the programs.
	close(b.gone)
}

// PID returns the init's process ID. All that runs in the sandbox descends from it.
func (b *Box) PID() int { return b.init.pid() }

// Done is closed once the sandbox has ended, for whatever reason.
func (b *Box) Done() <-chan struct{} { return b.gone }

// Close kills all that runs in the sandbox, and waits for that.
func (b *Box) Close() {
	_ = b.conn.Close()
	if b.policy.support.Namespaces {
		b.init.kill() // The kernel then kills the rest, even if the init cannot get a processor.
	}
	<-b.gone
}
