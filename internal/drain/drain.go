// Package drain stops an HTTP server without failing a caller that it has accepted.
//
// http.Server.Shutdown alone drops each connection whose request it has not read yet,
// and under load there always is one. A Server is safe for concurrent use.
package drain

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// RequestTime is how long a caller that is about to send a request is waited for.
	RequestTime = time.Second
	// FlushTime is for the last bytes of answers whose handlers have returned.
	FlushTime = 250 * time.Millisecond
)

// Server is an http.Server that knows its connections.
type Server struct {
	*http.Server
	listener net.Listener
	ended    chan struct{}

	mu sync.Mutex
	// accepted holds when each open connection came.
	accepted map[net.Conn]time.Time
}

// New takes over server's ConnState. Serve must be called next.
func New(server *http.Server, listener net.Listener) *Server {
	s := &Server{
		Server: server, listener: listener,
		ended: make(chan struct{}), accepted: map[net.Conn]time.Time{},
	}
	server.ConnState = s.track
	return s
}

// Serve accepts callers until the listener fails or is closed.
func (s *Server) Serve() error {
	defer close(s.ended)
	return s.Server.Serve(s.listener)
}

func (s *Server) track(conn net.Conn, state http.ConnState) {
	if state == http.StateActive || state == http.StateIdle {
		return // These come with every request, which should not pay for the lock.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == http.StateNew {
		s.accepted[conn] = time.Now()
	} else {
		delete(s.accepted, conn)
	}
}

// Connected reports whether a connection that was accepted after a time is still open.
func (s *Server) Connected(after time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range s.accepted {
		if at.After(after) {
			return true
		}
	}
	return false
}

// StopAccepting closes the listener, and returns once the last callers have had time to
// send their requests. If another process holds the socket too, new callers queue there.
func (s *Server) StopAccepting() {
	_ = s.listener.Close() // It may have failed already.
	<-s.ended
	Until(RequestTime, func() bool { return !s.Connected(time.Now().Add(-RequestTime)) })
}

// Serve runs a server whose requests are either brief or endless, until ctx ends.
// The brief ones are then answered, and the endless ones are cut.
func Serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			AskToClose(w, r)
		}
		handler.ServeHTTP(w, r)
	})
	s := New(server, listener)
	defer s.Close()
	failed := make(chan error, 1)
	go func() { failed <- s.Serve() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.StopAccepting()
	// A busy caller is about to use its connection again, and is then asked to close it.
	Until(FlushTime, func() bool { return !s.Connected(time.Time{}) })
	flushing, cancel := context.WithTimeout(context.Background(), FlushTime)
	defer cancel()
	_ = s.Shutdown(flushing) // Close cuts what is left.
	return nil
}

// AskToClose makes a request the last on its connection. If the server closed
// the connection while it is idle, that could cross the caller's next request.
func AskToClose(w http.ResponseWriter, r *http.Request) {
	if r.Header["Upgrade"] == nil {
		w.Header().Set("Connection", "close")
	}
}

// Until reports whether done became true within a time.
func Until(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
