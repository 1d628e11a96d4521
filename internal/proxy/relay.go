package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"time"
)

// Relay passes on the response that Send has waited for. It calls free as soon
// as the instance has no more to do, which is before the caller has the last
// byte: so a caller's next request never finds the instance busy with this one.
//
// After an error the response is incomplete, and the handler must abort.
func (c *Call) Relay(free func()) error {
	resp, header := c.response, c.w.Header()
	copyOut(header, resp.Header)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return c.tunnel()
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // Keeps net/http from guessing one.
	}
	for name := range resp.Trailer {
		if validTrailer(name) && passes(name, nil) {
			header.Add("Trailer", name)
		}
	}
	c.w.WriteHeader(resp.StatusCode)

	err := c.relayBody(free)
	if c.caller != nil {
		c.caller.renew() // net/http writes the end of the answer later.
	}
	if err == nil {
		c.relayTrailers()
	}
	return err
}

// directBytes is how much of an answer a connection's buffers usually take without a wait for the caller.
const directBytes = 64 << 10

func (c *Call) relayBody(free func()) error {
	// Flushing just before each wait for the instance delays no event of a
	// stream, and lets a response that is all here go out in one write.
	c.conn.beforeRead = c.flush
	for c.Spool == nil || c.relayed < directBytes {
		n, readErr := c.response.Body.Read(c.buffer[:])
		var err error
		if readErr == io.EOF {
			c.release(true)
			free()
		}
		if c.conn == nil && c.caller == nil {
			// The whole answer came at once. Most do, and no instance waits for their callers.
			if _, err = c.w.Write(c.buffer[:n]); err != nil {
				err = ErrLeft
			}
		} else {
			_, err = c.toCaller().Write(c.buffer[:n])
		}
		if err != nil {
			return err
		}
		if c.relayed += int64(n); readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return c.explain(readErr)
		}
	}
	return c.relayLargeBody(free)
}

// relayLargeBody passes on the rest of an answer. Once a write has to wait for the caller,
// another goroutine takes over the reading, so that the instance need not wait too.
func (c *Call) relayLargeBody(free func()) error {
	limitUnsent(c.r)
	caller, body := c.toCaller(), c.response.Body
	c.flush()
	c.conn.beforeRead = nil // Whoever reads must not wait for the caller.
	detach := func(complete bool) {
		c.release(complete)
		free()
		caller.timeout.Store(int64(max(c.timeout, detachedTimeout)))
		caller.renew()
	}
	backlog := newBacklog(c.Spool)
	takeOver := time.AfterFunc(math.MaxInt64, func() { backlog.fill(body, detach) })
	defer takeOver.Stop()
	for {
		n, readErr := body.Read(c.buffer[:])
		if readErr == nil {
			takeOver.Reset(spillAfter)
		} else {
			detach(readErr == io.EOF)
		}
		_, err := caller.Write(c.buffer[:n])
		if err == nil && readErr == nil {
			err = caller.flush()
		}
		c.relayed += int64(n)
		if !takeOver.Stop() && readErr == nil {
			if err == nil {
				err = backlog.sendTo(caller)
			}
			// A write that fails also ends the request's context, and so the reading.
			readErr = cmp.Or(backlog.close(), io.EOF)
			c.relayed += backlog.sent
		}
		switch {
		case err != nil || readErr == io.EOF:
			return err
		case readErr != nil:
			return c.explain(readErr)
		}
	}
}

func (c *Call) toCaller() *callerWriter {
	if c.caller == nil {
		c.caller = newCallerWriter(c.w, http.NewResponseController(c.w), c.timeout)
	}
	return c.caller
}

// Relayed returns how many bytes of the response's body have been passed on.
func (c *Call) Relayed() int64 { return c.relayed }

// flush leaves a failure to the next read or write, which then fails too.
func (c *Call) flush() { _ = c.toCaller().flush() }

func (c *Call) relayTrailers() {
	if len(c.response.Trailer) == 0 {
		return
	}
	// Unflushed, a short response would get a length, and so could have no trailers.
	c.flush()
	header := c.w.Header()
	for name, values := range c.response.Trailer {
		if validTrailer(name) && passes(name, nil) {
			delete(header, name) // A header of the same name would be repeated as a trailer.
			header[http.TrailerPrefix+name] = values
		}
	}
}

// relayInterim passes on a response such as 103 Early Hints.
func (c *Call) relayInterim() {
	header := c.w.Header()
	own := maps.Clone(header)
	copyOut(header, c.response.Header)
	c.writeInterim(c.response.StatusCode)
	clear(header)
	maps.Copy(header, own)
}

// writeInterim leaves no deadline behind, since the final answer can be long in coming.
func (c *Call) writeInterim(status int) {
	caller := c.toCaller()
	caller.renew()
	c.w.WriteHeader(status)
	_ = caller.control.SetWriteDeadline(time.Time{})
}

// tunnel joins the caller to the instance until either closes.
func (c *Call) tunnel() error {
	header, conn := c.w.Header(), c.conn
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", "websocket")
	caller, buffered, err := http.NewResponseController(c.w).Hijack()
	if err != nil {
		return err
	}
	defer caller.Close()
	// The server no longer knows this connection, so it cannot close it when it stops.
	defer context.AfterFunc(c.r.Context(), func() { _ = caller.Close() })()
	limitUnsent(c.r)
	toCaller := newCallerWriter(caller, socketControl{caller}, c.timeout)
	toCaller.renew()
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() != nil {
		return ErrLeft
	}

	inbound := make(chan struct{})
	go func() {
		defer close(inbound)
		early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
		_, _ = io.Copy(conn, io.MultiReader(early, caller))
		// The instance gets a moment for its last words.
		_ = conn.CloseWrite()
		_ = conn.SetReadDeadline(time.Now().Add(Linger))
	}()
	_, err = io.Copy(toCaller, conn.reader)
	_ = caller.Close()
	c.release(false)
	<-inbound
	if errors.Is(err, ErrSlowReader) {
		return err
	}
	return nil
}
