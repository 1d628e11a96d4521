package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// oneWrite is the largest body that net/http's buffer sends together with its header.
	oneWrite = 3 << 10
	// minSendfile is the size from which sendfile saves more than it costs to open the file again.
	minSendfile = 32 << 10
)

var fileBuffers = sync.Pool{New: func() any { return new([paceBytes]byte) }}

// PacedWriter returns a writer for an answer that holds no instance. It fails with
// ErrSlowReader if the caller reads below the minimum rate.
func PacedWriter(w http.ResponseWriter, r *http.Request, timeout time.Duration) io.Writer {
	limitUnsent(r)
	return writerFor(w, r, max(timeout, detachedTimeout))
}

// SendFile writes a part of a file as the body of an answer whose header has been written.
// It holds the caller to the same rate as PacedWriter. Many calls can share the file, whose
// name must stay valid.
func SendFile(
	w http.ResponseWriter, r *http.Request, file *os.File, offset, size int64, timeout time.Duration,
) error {
	return sendFile(w, r, file, offset, size, max(timeout, detachedTimeout))
}

func sendFile(
	w http.ResponseWriter, r *http.Request, file *os.File, offset, size int64, timeout time.Duration,
) error {
	paced := writerFor(w, r, timeout)
	if size <= oneWrite {
		return copyPart(paced, file, offset, size)
	}
	conn, isTCP := r.Context().Value(connKey{}).(*callerConn)
	if !isTCP {
		if size >= unsentBytes {
			limitUnsent(r)
		}
		return copyPart(paced, file, offset, size)
	}
	// The header would otherwise take a packet of its own, and wake the caller once more.
	defer conn.cork()()
	if direct := readerFromOf(w); direct != nil && size >= minSendfile {
		return sendDirect(direct, paced, file.Name(), offset, size)
	}
	if err := copyPart(paced, file, offset, size); err != nil {
		return err
	}
	return paced.flush()
}

func copyPart(to io.Writer, file *os.File, offset, size int64) error {
	buffer := fileBuffers.Get().(*[paceBytes]byte)
	defer fileBuffers.Put(buffer)
	for end := offset + size; offset < end; offset += paceBytes {
		piece := buffer[:min(end-offset, paceBytes)]
		if _, err := file.ReadAt(piece, offset); err != nil {
			return err
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// readerFromOf returns net/http's own writer, which is the one that can use sendfile, or nil.
func readerFromOf(w http.ResponseWriter) io.ReaderFrom {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		return readerFromOf(wrapper.Unwrap())
	}
	direct, _ := w.(io.ReaderFrom)
	return direct
}

// sendDirect has the kernel copy from the file to the socket.
func sendDirect(to io.ReaderFrom, paced *callerWriter, name string, offset, size int64) error {
	// sendfile moves a file's position, so each answer needs its own.
	// os.Open would make five more system calls, to find out that it cannot poll the file.
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	if err := paced.flush(); err != nil {
		return err
	}
	// Unlike a buffered write, this can go on after a deadline. So it needs no small pieces.
	for {
		sent, err := to.ReadFrom(&io.LimitedReader{R: file, N: size})
		switch size -= sent; {
		case size == 0:
			return nil
		case err == nil:
			return io.ErrUnexpectedEOF
		case !errors.Is(err, os.ErrDeadlineExceeded) || sent < paceBytes:
			return writeFailure(err)
		}
		paced.renew()
	}
}
