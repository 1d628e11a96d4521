package proxy

// This file sends a request ahead: to an instance that is still busy with another, so that the
// instance need not wait for the router in between. See protocol.Instance.TakesAhead.
//
// Such a request must not suffer from the one before it. So for as long as it lies unread in the
// socket, it can still go to another instance.

import (
	"errors"
	"os"
	"syscall"
	"time"
)

const (
	// maxAheadBytes is small enough for the instance to read in one piece.
	maxAheadBytes = 4 << 10
	// aheadPatience is how long a request lies unread before it is taken back.
	aheadPatience = 20 * time.Millisecond
)

// CanGoAhead reports whether Ahead may be set. Call it after Seal.
func (c *Call) CanGoAhead() bool {
	return canCountUnread && c.upload == nil && !c.webSocket && len(c.message) <= maxAheadBytes
}

// isTakenBack waits for the instance to read a request that was sent ahead. It reports true if
// the function has not got the request, and never will.
func (c *Call) isTakenBack() bool {
	conn := c.conn
	_, err := conn.reader.Peek(1)
	_ = conn.SetDeadline(time.Now().Add(c.timeout))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// An instance that reads the request from now on also sees the end, and drops it. One
		// that has read it between the two looks may do either, and its answer will tell.
		if conn.isUnread() && conn.CloseWrite() == nil && conn.isUnread() {
			return true
		}
		_, err = conn.reader.Peek(1)
	}
	// Linux gives this error only if the peer has closed with bytes unread. After any other, the
	// next read fails in the same way.
	return errors.Is(err, syscall.ECONNRESET)
}
