package initproc

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"gitfn.dev/gitfn/runtime/internal/threads"
)

const closeOnExec = unix.MSG_CMSG_CLOEXEC

// With this score, the kernel takes a function before gitfn when memory runs out.
const oomScoreFile, oomScore = "/proc/self/oom_score_adj", "1000"

// spareThreads is one each to wait for gitfn, for a child and for the broker's calls, two to run
// goroutines (see Variables), and one as a margin. Starting programs can take more, but on a full
// machine none can start anyway.
const spareThreads = 6

func init() {
	if len(os.Args) == 0 {
		return
	}
	// Each runs on another goroutine, as this one is tied to the main thread and so is slower to wake.
	switch os.Args[0] {
	case Name:
		go serve()
	case LauncherName:
		go serveLaunches()
	default:
		return
	}
	select {}
}

// server is an init's state. Only the goroutine in serve touches it.
type server struct {
	conn  *Conn
	setup Setup
	// view is nil without namespaces.
	view *view
	// rules are those that Landlock enforces. With namespaces, they allow all that is in the view.
	rules []Rule
	// With namespaces, spawner is nil until a program needs it. A fork does not.
	spawner *spawner
	// programs holds, by process ID, the ID of the request that started each.
	programs map[int]int
	// hasRun says that it has been asked to start a program.
	hasRun bool
	// hasSpares says that the spareThreads are there. A new spawner takes some of them.
	hasSpares bool
}

// message is a request with the files that came with it.
type message struct {
	Request
	files []int
}

func serve() {
	syscall.CloseOnExec(3)
	s := &server{conn: NewConn(3), programs: map[int]int{}}
	messages := make(chan message)
	go s.receive(messages)
	exits, watch := make(chan struct{}), make(chan struct{})
	go watchChildren(watch, exits)

	for watching := false; ; {
		hasChildren := false
		select {
		case m, open := <-messages:
			if !open {
				s.endAll()
				os.Exit(0)
			}
			s.handle(m)
			hasChildren = len(s.programs) > 0
		case <-exits:
			watching, hasChildren = false, s.reap()
		}
		if hasChildren && !watching {
			watching = true
			watch <- struct{}{}
		}
	}
}

func (s *server) receive(messages chan<- message) {
	defer close(messages)
	for {
		var m message
		if s.conn.Receive(&m.Request) != nil {
			return
		}
		if m.Start != nil {
			m.files = s.conn.takeFiles(m.Start.allFiles())
		}
		messages <- m
	}
}

// watchChildren reports one exit each time that it is asked to, and leaves the child unreaped.
func watchChildren(watch <-chan struct{}, exits chan<- struct{}) {
	for range watch {
		_ = awaitChild() // A false alarm is harmless.
		exits <- struct{}{}
	}
}

// awaitChild returns once a child has ended, without reaping it.
func awaitChild() error {
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT|unix.WALL, nil)
}

func (s *server) handle(m message) {
	if m.Signal != 0 {
		for pid, id := range s.programs {
			if id == m.ID {
				_ = unix.Kill(-pid, m.Signal) // It fails only if nobody is left.
			}
		}
		return
	}
	reply := Reply{ID: m.ID}
	err := s.carryOut(m)
	if err == nil && m.ShareMounts {
		reply.Files, err = s.view.shareMounts()
	}
	if err != nil {
		reply.Failed = err.Error()
		if failure, ok := errors.AsType[*os.SyscallError](err); ok {
			reply.Failed, reply.Errno = failure.Syscall, unix.EIO
			errors.As(failure.Err, &reply.Errno)
		}
	}
	closeFiles(m.files)
	_ = s.conn.Send(reply, reply.Files...) // If gitfn has gone, receive sees that too.
	closeFiles(reply.Files)
	if len(s.programs) > 0 && !s.hasSpares {
		threads.Reserve(spareThreads) // After the reply, so that no start waits for it.
		s.hasSpares = true
	}
}

func (s *server) carryOut(m message) error {
	if m.Setup != nil {
		if err := s.begin(*m.Setup); err != nil {
			return err
		}
	}
	if len(m.Rules) > 0 {
		if err := s.allow(m.Rules); err != nil {
			return err
		}
	}
	if m.Start == nil {
		return nil
	}
	pid, err := s.start(m)
	if s.hasRun = true; err == nil {
		s.programs[pid] = m.ID
	}
	return err
}

func (s *server) start(m message) (pid int, err error) {
	files := m.files[:m.Start.Files]
	if m.Start.Fork != nil {
		return s.admitFork(m.Start, files, m.files[m.Start.Files])
	}
	spawner, err := s.spawnerFor(m)
	if err != nil {
		return 0, err
	}
	return spawner.start(m.Start, files)
}

// spawnerFor gives a server a spawner of its own, so that no other program pays for the broker's
// look at each bind and connect.
func (s *server) spawnerFor(m message) (*spawner, error) {
	if m.Start.Port == nil {
		if s.spawner == nil {
			spawner, err := s.newSpawner(nil)
			if err != nil {
				return nil, err
			}
			s.spawner = spawner
		}
		return s.spawner, nil
	}
	ports, err := newPorts(*m.Start.Port, m.files[m.Start.Files:])
	if err != nil {
		return nil, err
	}
	return s.newSpawner(ports)
}

func (s *server) newSpawner(ports *ports) (*spawner, error) {
	s.hasSpares = false
	return newSpawner(s.setup, s.rules, ports)
}

func (s *server) begin(setup Setup) (err error) {
	s.setup = setup
	_ = os.WriteFile(oomScoreFile, []byte(oomScore), 0) // Children inherit it.
	// The name would be "exe". It is not gitfn's, so that `pkill gitfn` lets open requests finish.
	_ = os.WriteFile("/proc/self/comm", []byte("sandbox"), 0)
	if setup.Root != "" {
		if s.view, err = enterView(setup); err != nil {
			return err
		}
	}
	var tasks unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &tasks) == nil && uint64(setup.Tasks) < tasks.Cur {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(setup.Tasks), Max: uint64(setup.Tasks)})
	}
	return errors.Join(
		// Orphans come to this process, so all that the sandbox runs stays among its descendants.
		os.NewSyscallError("adopt orphans", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)),
		// This keeps the programs, which have the same user, out of its memory and its files.
		os.NewSyscallError("refuse tracers", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)),
	)
}

// allow adds rules. A mount shows to running programs too. Landlock can never be
// widened, so without namespaces the rules hold only for programs that start later.
func (s *server) allow(rules []Rule) (err error) {
	if s.view == nil {
		s.rules = append(s.rules, rules...)
		s.spawner, err = s.newSpawner(nil)
		return err
	}
	for _, rule := range rules {
		if err := s.view.apply(rule); err != nil {
			return err
		}
	}
	s.rules = []Rule{{Path: "/", Access: Write}}
	return nil
}

// reap collects the children that have ended, and reports whether any are left.
func (s *server) reap() (hasChildren bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		if id, ok := s.programs[pid]; ok {
			delete(s.programs, pid)
			_ = unix.Kill(-pid, unix.SIGKILL) // The rest of its group ends with it.
			_ = s.conn.Send(Reply{ID: id, Status: syscall.WaitStatus(status)})
		}
	}
}

// endAll kills every process in the sandbox. In a PID namespace, the kernel does that at this one's exit.
func (s *server) endAll() {
	for s.view == nil && s.reap() {
		killChildren(nil)
	}
	if s.view == nil {
		for link := range sharedMemory(s.setup.SharedMemory).links() {
			_ = os.Remove(link)
		}
	}
}
