package gitserver

import (
	"bytes"
	"context"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/need"
)

// Server serves a Repo's bare repository, for fetching.
type Server struct {
	// URL is the repository's address, without credentials.
	URL string
	// Credentials is the data of a Secret that gives access: username, password
	// and ca.crt for HTTP; identity and known_hosts for SSH.
	Credentials map[string][]byte

	t        testing.TB
	listener net.Listener
	sent     atomic.Int64
	// hostKey is the file of an SSH server's listed key.
	hostKey string

	mu      sync.Mutex
	stopped bool
	conns   map[net.Conn]bool
}

func newServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{Credentials: map[string][]byte{}, t: t, conns: map[net.Conn]bool{}}
	s.listener = &gate{Listener: need.Listener(t), server: s}
	return s
}

// Stop cuts every connection, and each new one, until Start. The server keeps
// its port, so that no other test can take it meanwhile.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for c := range s.conns {
		c.Close()
	}
	clear(s.conns)
}

// Start undoes Stop.
func (s *Server) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = false
}

// Sent counts the bytes that the server has sent.
func (s *Server) Sent() int64 { return s.sent.Load() }

// Daemon serves the repository at a git:// URL.
func (r *Repo) Daemon() *Server {
	r.t.Helper()
	s := newServer(r.t)
	s.URL = "git://" + s.listener.Addr().String() + "/" + filepath.Base(r.Bare)
	s.inetd(r.git, "daemon", "--inetd", "--export-all", "--log-destination=stderr", "--base-path="+filepath.Dir(r.Bare))
	return s
}

// inetd runs a program for each connection. A failed test shows what it logged.
func (s *Server) inetd(program string, args ...string) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	serve := func(c net.Conn) {
		defer c.Close()
		var log bytes.Buffer
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = environment(), c, &log
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		// With c as Stdin, Run would wait for the client to hang up.
		stdin, err := cmd.StdinPipe()
		if err == nil {
			running.Go(func() {
				_, _ = io.Copy(stdin, c)
				stdin.Close()
			})
			err = cmd.Run()
		}
		if s.t.Failed() || (err != nil && ctx.Err() == nil) {
			s.t.Logf("%s: %v\n%s", program, err, &log)
		}
	}
	running.Go(func() {
		for {
			c, err := s.listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { serve(c) })
		}
	})
	s.t.Cleanup(func() {
		s.listener.Close()
		cancel()
		s.Stop()
		running.Wait()
	})
}

// gate lets connections through while its server is not stopped.
type gate struct {
	net.Listener
	server *Server
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		c, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if g.server.admit(c) {
			return &countedConn{Conn: c, server: g.server}, nil
		}
		c.Close()
	}
}

func (s *Server) admit(c net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.conns[c] = true
	}
	return !s.stopped
}

type countedConn struct {
	net.Conn
	server *Server
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.server.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}
