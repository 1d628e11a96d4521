package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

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
		// The caller has closed. The instance gets a moment to send its closing frames.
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
