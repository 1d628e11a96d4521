package proxy

import (
	"io"
	"os"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/disk"
	"gitfn.dev/gitfn/internal/loop"
)

const (
	// memoryBytes is how much of an answer waits in memory for its caller.
	memoryBytes = 128 << 10
	// spillAfter is how long a slow caller can hold up an instance before the answer is
	// buffered.
	spillAfter = 25 * time.Millisecond
	// On disk, an answer can have 64 MiB waiting, and all answers together 512 MiB.
	fileBytes      = 4 << 20
	filesPerAnswer = 16
	filesInAll     = 128
)

// Spool is a bounded buffer on disk for answers whose callers read more slowly than their
// functions write. An answer that fits there frees its instance at once. A Spool is safe for
// concurrent use.
type Spool struct {
	dir string
	// files is a semaphore, with an element for each open file.
	files chan struct{}
}

// NewSpool returns a Spool that uses the disk of a folder, and leaves no file there.
func NewSpool(dir string) *Spool {
	return &Spool{dir: dir, files: make(chan struct{}, filesInAll)}
}

type spoolFile struct {
	*os.File
	size int64
}

// open returns nil if the Spool or the disk is full. The instance then waits for its caller.
func (s *Spool) open() *spoolFile {
	select {
	case s.files <- struct{}{}:
	default:
		return nil
	}
	// Slow callers must not use up the disk space that the database needs.
	if disk.CheckAfter(s.dir, filesPerAnswer*fileBytes) == nil {
		if file, err := os.CreateTemp(s.dir, ".answer-"); err == nil {
			_ = os.Remove(file.Name()) // The open file lives on without a name, so a crash leaves nothing.
			return &spoolFile{File: file}
		}
	}
	<-s.files
	return nil
}

func (s *Spool) close(file *spoolFile) {
	_ = file.Close() // Nothing reads it again.
	<-s.files
}

// backlog is the part of one answer that the instance has written and the caller has yet to get.
// One goroutine fills it. The handler's goroutine sends it, and then closes it.
type backlog struct {
	spool *Spool
	// added and taken wake the other goroutine.
	added, taken loop.Signal
	// abandoned is closed once nothing more is sent.
	abandoned chan struct{}
	sent      int64
	// filled is closed once nothing more is added, and readErr is set.
	filled  chan struct{}
	readErr error

	mu sync.Mutex
	// files has the oldest bytes first, and memory has the newest.
	files  []*spoolFile
	memory []byte
	ended  bool
}

func newBacklog(spool *Spool) *backlog {
	return &backlog{
		spool: spool, added: loop.NewSignal(), taken: loop.NewSignal(),
		abandoned: make(chan struct{}), filled: make(chan struct{}),
	}
}

// fill reads a body as fast as the backlog takes it, and calls done when it will read no more.
func (b *backlog) fill(body io.Reader, done func(complete bool)) {
	defer close(b.filled)
	_, b.readErr = io.Copy(b, body)
	done(b.readErr == nil)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
	b.added.Raise()
}

// Write waits while the backlog is full. It fails once the caller has left or was too slow.
func (b *backlog) Write(p []byte) (int, error) {
	for waited := false; !b.add(p, waited); {
		var spill <-chan time.Time
		if !waited {
			spill = time.After(spillAfter)
		}
		select {
		case <-b.taken:
		case <-spill:
			waited = true
		case <-b.abandoned:
			return 0, ErrLeft
		}
	}
	b.added.Raise()
	return len(p), nil
}

// add reports whether p fitted. It writes to disk only once the caller has fallen behind, so a
// caller that keeps up never costs a file.
func (b *backlog) add(p []byte, waited bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.memory)+len(p) > memoryBytes {
		if behind := waited || len(b.files) > 0; !behind || !b.spill() {
			return false
		}
	}
	b.memory = append(b.memory, p...)
	return true
}

// spill reports whether it could move the bytes in memory to the disk.
func (b *backlog) spill() bool {
	if len(b.files) == 0 || b.files[len(b.files)-1].size+int64(len(b.memory)) > fileBytes {
		// The file that is being sent is not in b.files, but counts towards the limit too.
		if len(b.files) == filesPerAnswer-1 {
			return false
		}
		file := b.spool.open()
		if file == nil {
			return false
		}
		b.files = append(b.files, file)
	}
	file := b.files[len(b.files)-1]
	if _, err := file.WriteAt(b.memory, file.size); err != nil {
		return false
	}
	file.size += int64(len(b.memory))
	b.memory = b.memory[:0]
	return true
}

// take removes the oldest part of the backlog: a file, or else the bytes in memory. In that
// case, spare becomes the new buffer, which saves an allocation.
func (b *backlog) take(spare []byte) (file *spoolFile, memory []byte, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.taken.Raise()
	if len(b.files) > 0 {
		file, b.files = b.files[0], b.files[1:]
		return file, spare[:0], false
	}
	memory, b.memory = b.memory, spare[:0]
	return nil, memory, b.ended
}

// sendTo returns once the whole backlog has been sent, or a write has failed.
func (b *backlog) sendTo(caller *callerWriter) (err error) {
	var memory []byte
	for ended := false; !ended && err == nil; {
		var file *spoolFile
		switch file, memory, ended = b.take(memory); {
		case file != nil:
			_, err = io.Copy(caller, io.NewSectionReader(file, 0, file.size))
			b.sent += file.size
			b.spool.close(file)
		case len(memory) > 0:
			_, err = caller.Write(memory)
			b.sent += int64(len(memory))
		case !ended:
			// Flush before waiting, so that the events of a stream are not delayed.
			if err = caller.flush(); err == nil {
				<-b.added
			}
		}
	}
	return err
}

// close waits for fill, and returns why that did not reach the body's end, or nil.
func (b *backlog) close() error {
	close(b.abandoned)
	<-b.filled
	for _, file := range b.files {
		b.spool.close(file)
	}
	return b.readErr
}
