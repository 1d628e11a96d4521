// Package proxy passes one HTTP request to an instance, and its answer back.
//
// It keeps its own HTTP/1.1 connections instead of using http.Transport. That
// costs no goroutine for an ordinary request, and tells exactly whether a request
// was sent: one that was not can go elsewhere with its whole body, and one that
// was is never repeated.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

const maxResponseHead = 1 << 20

// After these errors the function has seen nothing, and Send can be called again.
var (
	ErrRefused = errors.New("the instance refused the connection")
	ErrFull    = errors.New("the instance is full")
	ErrUnsent  = errors.New("the request could not be sent")
)

// These errors are the caller's fault.
var (
	ErrLeft       = errors.New("the caller left")
	ErrTooLarge   = errors.New("the request's body is too large")
	ErrSlowBody   = errors.New("the request's body came too slowly")
	ErrBadBody    = errors.New("the request's body is malformed")
	ErrSlowReader = errors.New("the caller read too slowly")
)

// ErrTimeout says that the function sent no headers in time.
var ErrTimeout = errors.New("the function did not answer in time")

// buffer holds a request's head and a small body, or a piece of a stream.
type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// Call is one request on its way through. Its methods are for the handler's
// goroutine, in this order: Set, Seal, Send, Relay, and always Close.
type Call struct {
	// NoWait makes Send to a pod that is full fail with ErrFull.
	NoWait bool
	// Ahead says that the next Send goes to an instance that may be busy, and should fail with
	// ErrFull if that stays so. It needs CanGoAhead.
	Ahead bool
	// Limit, if set, is protocol.LimitHeader for the next Send.
	Limit int
	// Traceparent, if set, is that header for the next Send. The caller's request must have none.
	Traceparent string
	// Spool, if set, buffers a large answer for a slow caller, so that the instance is free
	// sooner.
	Spool *Spool

	w       http.ResponseWriter
	r       *http.Request
	timeout time.Duration

	// message is the request line and headers (the head), followed by the body unless that is
	// streamed by an upload.
	message   []byte
	headBytes int
	// instanceBytes is the length of the last headers in the head, such as the token. They are
	// replaced when the request goes to another instance.
	instanceBytes int
	buffer        *buffer
	upload        *upload
	webSocket     bool

	upstream  *Upstream
	conn      *conn
	stopWatch func() bool
	sent      bool
	// answered is set once the response's headers are in.
	answered atomic.Bool
	response *http.Response
	relayed  int64
	// caller enforces timeouts on writes. It is nil until a write could hold up the instance.
	caller *callerWriter
}

// NewCall starts the function's request from the caller's, without the headers
// that a caller may not set. target is the path and query that the function
// sees. timeout bounds the wait for its response's headers, and each wait for the caller.
func NewCall(w http.ResponseWriter, r *http.Request, target string, timeout time.Duration) *Call {
	c := &Call{w: w, r: r, timeout: timeout, buffer: buffers.Get().(*buffer)}
	c.message = append(append(c.buffer[:0], r.Method...), ' ')
	c.message = append(append(c.message, target...), " HTTP/1.1\r\n"...)
	c.Set("Host", cmp.Or(r.Host, "localhost"))
	connection := r.Header["Connection"]
	for name, values := range r.Header {
		if passesIn(name, connection) {
			for _, value := range values {
				c.Set(name, value)
			}
		}
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		c.Set("Te", "trailers")
	}
	if c.webSocket = r.ContentLength == 0 && isWebSocket(r.Header); c.webSocket {
		c.Set("Connection", "Upgrade")
		c.Set("Upgrade", "websocket")
	}
	return c
}

// Set adds a header to the function's request. It must have no line break.
func (c *Call) Set(name, value string) { c.message = appendField(c.message, name, value) }

// Sent reports whether the function may have got the request.
func (c *Call) Sent() bool { return c.sent }

// Send sends the request and waits for the response's headers. It returns their status.
//
// If the caller leaves meanwhile, Send tells the instance and goes on waiting:
// an instance that cannot be interrupted is busy until it answers.
func (c *Call) Send(u *Upstream) (status int, err error) {
	if err := c.write(u); err != nil {
		return 0, err
	}
	return c.awaitHead()
}

// awaitHead is the rest of Send, once the request has been written.
func (c *Call) awaitHead() (status int, err error) {
	if c.Ahead && c.isTakenBack() {
		c.release(false)
		c.sent = false
		return 0, ErrFull
	}
	if err = c.readHead(); err == nil && c.refusal() != nil {
		c.release(c.response.ContentLength == 0)
		c.sent = false
		return 0, c.refusal()
	}
	c.answered.Store(true)
	// The rest of the body may never be read. On a reused connection, it would be taken for the
	// next request, unless that has a stream of its own.
	if c.upload != nil && !c.upload.received.Load() && c.r.ProtoMajor == 1 {
		c.w.Header().Set("Connection", "close")
	}
	if err = c.explain(err); err != nil {
		c.release(false)
		return 0, err
	}
	return c.response.StatusCode, nil
}

// refusal returns an error if an instance has refused the request before any of a streamed body
// was sent, so that the request can go to another. Only a pod can refuse one that is not ahead.
func (c *Call) refusal() error {
	switch {
	case c.upstream.token == "" && !c.Ahead:
	case c.response.Header[protocol.UndeliveredHeader] == nil || c.upload.started():
	case c.response.StatusCode == http.StatusUnauthorized && !c.Ahead:
		return fmt.Errorf("%w: its pod does not take its token", ErrRefused)
	case c.response.StatusCode == http.StatusTooManyRequests:
		return ErrFull
	}
	return nil
}

// setInstanceHeaders puts the headers for one instance at the end of the head. They replace
// those for the instance that was tried before.
func (c *Call) setInstanceHeaders(u *Upstream) {
	own := make([]byte, 0, 256)
	if c.Limit > 0 {
		own = appendField(own, protocol.LimitHeader, strconv.Itoa(c.Limit))
	}
	if u.token != "" {
		own = appendField(own, wire.TokenHeader, u.token)
		if c.NoWait {
			own = appendField(own, protocol.NoWaitHeader, "true")
		}
		if c.upload != nil {
			// A streamed body can be read only once, so it waits until the pod has taken the request.
			own = appendField(own, "Expect", "100-continue")
		}
	}
	if c.Traceparent != "" {
		own = appendField(own, "Traceparent", c.Traceparent)
	}
	end := c.headBytes - len("\r\n")
	c.message = slices.Replace(c.message, end-c.instanceBytes, end, own...)
	c.headBytes, c.instanceBytes = c.headBytes-c.instanceBytes+len(own), len(own)
}

// write sends the message, on an idle connection if one still works, or else on a new one. It then
// waits for the answer to begin.
func (c *Call) write(u *Upstream) (err error) {
	if c.r.Context().Err() != nil {
		return ErrLeft
	}
	c.setInstanceHeaders(u)
	for {
		conn := u.take()
		fresh := conn == nil
		if fresh {
			if conn, err = u.dial(c.r.Context()); err != nil {
				return err
			}
		}
		err = net.ErrClosed // On a closed connection, awaitReply calls nothing.
		conn.awaitReply(func() bool {
			if err = conn.checkQuiet(); err == nil {
				err = c.writeTo(u, conn)
			}
			return err == nil
		})
		if c.sent {
			return nil
		}
		u.put(conn, false)
		if fresh {
			return fmt.Errorf("%w: %w", ErrUnsent, err)
		}
	}
}

// writeTo writes the message. If the function may have got it, the connection is the call's, even
// after an error.
func (c *Call) writeTo(u *Upstream, conn *conn) error {
	_ = conn.SetDeadline(time.Now().Add(c.timeout))
	n, err := conn.Write(c.message)
	// Once the whole head is written, the function may run, even if writing the body failed.
	if n < c.headBytes && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	c.upstream, c.conn, c.sent = u, conn, true
	if c.Ahead {
		_ = conn.SetReadDeadline(time.Now().Add(aheadPatience))
	}
	c.stopWatch = context.AfterFunc(c.r.Context(), func() {
		if c.answered.Load() {
			_ = conn.Close()
		} else {
			_ = conn.CloseWrite()
		}
	})
	if c.upload != nil && u.token == "" {
		c.startUpload()
	}
	return err
}

// readHead reads the headers of the final response, and relays any 1xx responses before it.
func (c *Call) readHead() (err error) {
	c.conn.readLimit = maxResponseHead
	for {
		//nolint:bodyclose // Closing would read a stream to its end; release closes the connection instead.
		if c.response, err = http.ReadResponse(c.conn.reader, c.r); err != nil {
			return err
		}
		// Unless the pod has refused the request, any response means that it wants the body.
		if c.upload != nil && !c.upload.started() && c.refusal() == nil {
			c.startUpload()
		}
		switch status := c.response.StatusCode; {
		case status < http.StatusContinue:
			return fmt.Errorf("the response has the status %03d", status)
		case status == http.StatusSwitchingProtocols && (!c.webSocket || !isWebSocket(c.response.Header)):
			return errors.New("the response switches to a protocol that was not asked for")
		case status == http.StatusSwitchingProtocols || status >= http.StatusOK:
			c.conn.readLimit = math.MaxInt
			return c.conn.SetDeadline(time.Time{})
		case status != http.StatusContinue && c.r.ProtoAtLeast(1, 1):
			c.relayInterim()
		}
	}
}

// explain turns a failed read from the instance into an error that says who is at fault.
func (c *Call) explain(err error) error {
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case timedOut && c.upload != nil && c.upload.waitsForCaller():
		return ErrSlowBody
	case timedOut:
		return ErrTimeout
	case c.r.Context().Err() != nil:
		return ErrLeft
	case c.upload != nil && c.upload.failure.Load() != nil:
		return *c.upload.failure.Load()
	}
	return err
}

// release ends the use of the connection. complete says that the response was read to its end.
func (c *Call) release(complete bool) {
	if c.conn == nil {
		return
	}
	// A connection that asked for an upgrade is never reused, since runtimes stop reading HTTP
	// on it.
	reusable := c.stopWatch() && complete && !c.response.Close && !c.webSocket &&
		c.conn.reader.Buffered() == 0 && (c.upload == nil || c.upload.delivered.Load())
	c.conn.beforeWait = nil
	c.upstream.put(c.conn, reusable)
	c.conn = nil
}

// Close frees what the call holds. Call it after the answer or the error has been written.
func (c *Call) Close() {
	c.release(false)
	c.finishUpload()
	buffers.Put(c.buffer)
}
