package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"gitfn.dev/gitfn/internal/portkey"
	"gitfn.dev/gitfn/internal/protocol"
)

const (
	// maxIdle is well below the 2 s after which some runtimes close an idle connection, so that
	// a request is never written to a connection that is just being closed. A crashed Node
	// instance outwaits it for the same reason.
	maxIdle = time.Second
	// dialTimeout allows for a lost packet. After it, the address counts as dead.
	dialTimeout = 3 * time.Second
	// privateDialTimeout is for one attempt. A private port is on loopback, which loses nothing.
	privateDialTimeout = 50 * time.Millisecond
)

// dialer sends keep-alive probes, which end the calls to a pod whose node has gone.
var dialer = net.Dialer{
	Timeout:         dialTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
}

// Upstream holds the connections to one instance. It is safe for concurrent use.
type Upstream struct {
	network, address string
	// token is empty unless the instance is a pod.
	token string
	// key is empty unless the instance is a server with a private port.
	key portkey.Key

	mu   sync.Mutex
	open map[*conn]struct{}
	// idle is in order of use, with the most recently used connection last.
	idle     []*conn
	sweeping bool
	// Once retired is set, no idle connection is kept. Once closed is set, none is opened.
	retired, closed bool
}

// NewUpstream returns the Upstream of an instance.
func NewUpstream(instance protocol.Instance) *Upstream {
	return &Upstream{network: instance.Network, address: instance.Address, token: instance.Token, key: instance.Key}
}

// Retire closes each connection as soon as it is free. Calls still work.
func (u *Upstream) Retire() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.retired = true
	u.dropIdle(len(u.idle))
}

// Close cuts all calls.
func (u *Upstream) Close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.retired, u.closed, u.idle = true, true, nil
	for c := range u.open {
		u.drop(c)
	}
}

// take returns a connection that has not been idle for too long, or nil.
func (u *Upstream) take() *conn {
	for {
		u.mu.Lock()
		last := len(u.idle) - 1
		if last < 0 {
			u.mu.Unlock()
			return nil
		}
		c := u.idle[last]
		u.idle = slices.Delete(u.idle, last, last+1)
		u.mu.Unlock()
		if time.Since(c.idleSince) < maxIdle {
			return c
		}
		u.put(c, false)
	}
}

func (u *Upstream) dial(ctx context.Context) (*conn, error) {
	dialed, err := u.connect(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil, ErrLeft
	case isUnreachable(err):
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	default:
		// A full listen queue, or a lack of file descriptors here, does not mean that the
		// instance is dead.
		return nil, fmt.Errorf("%w: %w", ErrUnsent, err)
	}
	c := &conn{socket: newSocket(dialed.(netSocket)), readLimit: math.MaxInt}
	c.reader = bufio.NewReader(c)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		_ = c.Close()
		return nil, ErrUnsent
	}
	if u.open == nil {
		u.open = map[*conn]struct{}{}
	}
	u.open[c] = struct{}{}
	return c, nil
}

// connect tries a private port again and again. That gives no answer once its server has ended,
// and a request should go elsewhere as soon as the instance has been withdrawn.
func (u *Upstream) connect(ctx context.Context) (net.Conn, error) {
	if u.key == "" {
		return dialer.DialContext(ctx, u.network, u.address)
	}
	withKey := net.Dialer{Control: u.key.Control, Timeout: privateDialTimeout, KeepAlive: -1}
	for began := time.Now(); ; {
		dialed, err := withKey.DialContext(ctx, u.network, u.address)
		u.mu.Lock()
		retired := u.retired
		u.mu.Unlock()
		timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
		if !timedOut || retired || ctx.Err() != nil || time.Since(began) > dialTimeout {
			return dialed, err
		}
	}
}

// isUnreachable reports whether a dial's error means that no instance is at the address.
func isUnreachable(err error) bool {
	signs := []error{
		syscall.ECONNREFUSED, syscall.ENOENT, syscall.EHOSTUNREACH, os.ErrDeadlineExceeded, context.DeadlineExceeded,
	}
	return slices.ContainsFunc(signs, func(sign error) bool { return errors.Is(err, sign) })
}

// put ends the use of a connection.
func (u *Upstream) put(c *conn, reusable bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !reusable || u.retired {
		u.drop(c)
		return
	}
	c.idleSince = time.Now()
	u.idle = append(u.idle, c)
	if !u.sweeping {
		u.sweeping = true
		time.AfterFunc(maxIdle, u.sweep)
	}
}

// sweep closes the connections that take would no longer use.
func (u *Upstream) sweep() {
	u.mu.Lock()
	defer u.mu.Unlock()
	old := 0
	for old < len(u.idle) && time.Since(u.idle[old].idleSince) >= maxIdle {
		old++
	}
	u.dropIdle(old)
	if u.sweeping = len(u.idle) > 0; u.sweeping {
		time.AfterFunc(maxIdle, u.sweep)
	}
}

func (u *Upstream) dropIdle(n int) {
	for _, c := range u.idle[:n] {
		u.drop(c)
	}
	u.idle = slices.Delete(u.idle, 0, n)
}

func (u *Upstream) drop(c *conn) {
	delete(u.open, c)
	_ = c.Close()
}

// conn is a connection to an instance. It carries one call at a time.
type conn struct {
	*socket
	reader    *bufio.Reader
	idleSince time.Time
	// readLimit is how many more bytes may be read. It bounds a response's headers.
	readLimit int
	// beforeWait, if set, runs whenever a read finds no bytes ready.
	beforeWait func()
	// stray takes what an instance should not have sent.
	stray [1]byte
}

func (c *conn) Read(p []byte) (n int, err error) {
	if c.readLimit <= 0 {
		return 0, fmt.Errorf("the response's headers exceed %d bytes", maxResponseHead)
	}
	wasReady := false
	if c.beforeWait != nil {
		if n, wasReady, err = c.readNow(p); n == 0 {
			c.beforeWait()
		}
	}
	if !wasReady {
		n, err = c.socket.Read(p)
	}
	c.readLimit -= n
	return n, err
}

// checkQuiet fails if the instance has closed a connection that has no request, or written to it.
func (c *conn) checkQuiet() error {
	if _, wasReady, err := c.readNow(c.stray[:]); wasReady {
		return cmp.Or(err, errors.New("the instance has answered before it was asked"))
	}
	return nil
}
