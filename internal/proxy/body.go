package proxy

import (
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// A body of up to smallBody bytes is read before an instance is chosen, and
	// goes out with the head. Having read it, net/http also notices a caller
	// that gives up while it waits.
	smallBody = 16 << 10
	// Linger is how long the rest of a body is read after the answer. A caller
	// that is cut off while it writes may never see the answer.
	Linger = 2 * time.Second
)

// upload streams a body to the instance, while the response streams back.
type upload struct {
	limit int64
	// done is nil until the upload starts.
	done chan struct{}
	// received says that the caller has sent all, and delivered that the instance has been sent all.
	received, delivered atomic.Bool
	// stuck says that the upload waits for the instance.
	stuck   atomic.Bool
	failure atomic.Pointer[error]
}

// started is false for a call with no upload too.
func (u *upload) started() bool { return u != nil && u.done != nil }

// starved reports whether the upload waits for the caller.
func (u *upload) starved() bool { return u.started() && !u.received.Load() && !u.stuck.Load() }

// Seal ends the request's headers, and holds its body to a limit.
func (c *Call) Seal(limit int64) error {
	length := c.r.ContentLength
	switch {
	case length > limit:
		return ErrTooLarge
	case length < 0:
		c.Set("Transfer-Encoding", "chunked")
		for name := range c.r.Trailer {
			if validTrailer(name) && passesIn(name, nil) {
				c.Set("Trailer", name)
			}
		}
	case length > 0 || c.r.Method != http.MethodGet && c.r.Method != http.MethodHead:
		c.Set("Content-Length", strconv.FormatInt(length, 10))
	}
	c.message = append(c.message, "\r\n"...)
	c.headBytes = len(c.message)
	if length < 0 || length > smallBody {
		c.upload = &upload{limit: limit}
	} else if length > 0 {
		return c.readSmallBody()
	}
	return nil
}

func (c *Call) readSmallBody() error {
	// net/http lifts the deadline at the body's end.
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(c.timeout))
	c.message = append(c.message, make([]byte, c.r.ContentLength)...)
	_, err := io.ReadFull(c.r.Body, c.message[c.headBytes:])
	if err == nil {
		return nil
	}
	c.w.Header().Set("Connection", "close")
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ErrSlowBody
	}
	return ErrLeft
}

func (c *Call) startUpload() {
	_ = http.NewResponseController(c.w).EnableFullDuplex()
	// net/http would say this at the first read, but not if the function's headers came sooner.
	if c.r.Header.Get("Expect") != "" && c.r.ProtoAtLeast(1, 1) {
		c.writeInterim(http.StatusContinue)
	}
	u, r, conn := c.upload, c.r, c.conn
	u.done = make(chan struct{})
	fail := func(err error) {
		u.failure.CompareAndSwap(nil, &err)
		_ = conn.Close()
	}
	// Once the answer has begun, nothing else bounds the wait for the body.
	body := &callerReader{from: r.Body, timeout: c.timeout, tooSlow: func() { fail(ErrSlowBody) }}
	go func() {
		defer close(u.done)
		// A caller that has left is dealt with in Send.
		if err := u.run(r, body, conn); err != nil && r.Context().Err() == nil {
			fail(err)
		}
	}()
}

// run copies the body. Its errors are the caller's: if the instance stops
// reading, it may still answer, so the rest is read and dropped.
func (u *upload) run(r *http.Request, body io.Reader, conn io.Writer) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	to := conn
	if r.ContentLength < 0 {
		to = httputil.NewChunkedWriter(conn)
	}
	var writeErr error
	for left := u.limit; !u.received.Load(); {
		n, err := body.Read(buf[:])
		if left -= int64(n); left < 0 {
			return ErrTooLarge
		}
		if err != nil && err != io.EOF {
			return ErrBadBody
		}
		u.received.Store(err == io.EOF)
		if n > 0 && writeErr == nil {
			u.stuck.Store(true)
			_, writeErr = to.Write(buf[:n])
			u.stuck.Store(writeErr != nil)
		}
	}
	if r.ContentLength < 0 && writeErr == nil {
		_, writeErr = conn.Write(appendLastChunk(buf[:0], r.Trailer))
	}
	u.delivered.Store(writeErr == nil)
	return nil
}

func appendLastChunk(out []byte, trailer http.Header) []byte {
	out = append(out, "0\r\n"...)
	for name, values := range trailer {
		if validTrailer(name) && passesIn(name, nil) {
			for _, value := range values {
				out = appendField(out, name, value)
			}
		}
	}
	return append(out, "\r\n"...)
}

// finishUpload waits for the upload's goroutine, since the body must not be
// read once the handler has returned.
func (c *Call) finishUpload() {
	if !c.upload.started() {
		return
	}
	if !c.upload.received.Load() {
		control := http.NewResponseController(c.w)
		_ = control.SetReadDeadline(time.Now().Add(Linger))
		// With no caller, nothing was written, and a flush would say 200.
		if c.r.Context().Err() == nil {
			_ = control.Flush()
		}
	}
	<-c.upload.done
}
