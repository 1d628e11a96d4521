package binary

import (
	"bytes"
	"errors"
	"io"
	"os"
)

const (
	maxInMemory = 64 << 10
	maxSpooled  = 1 << 30
)

// spool holds a body: in memory while it is small, then in a file.
type spool struct {
	dir   string
	small []byte
	file  *os.File
	size  int64
	// err is why a write failed, of which the program sees only a broken pipe.
	err error
}

func (s *spool) Write(p []byte) (int, error) {
	if s.err = s.write(p); s.err != nil {
		return 0, s.err
	}
	return len(p), nil
}

func (s *spool) write(p []byte) (err error) {
	switch s.size += int64(len(p)); {
	case s.size <= maxInMemory:
		s.small = append(s.small, p...)
		return nil
	case s.size > maxSpooled:
		return errors.New("a body is over the limit of 1 GiB")
	case s.file == nil:
		if s.file, err = os.CreateTemp(s.dir, "body-"); err != nil {
			return err
		}
	}
	_, err = s.file.Write(p)
	return err
}

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.small)
	}
	return io.MultiReader(bytes.NewReader(s.small), io.NewSectionReader(s.file, 0, s.size))
}

func (s *spool) close() {
	if s.file != nil {
		_ = errors.Join(s.file.Close(), os.Remove(s.file.Name())) // Else it goes with its folder.
	}
}
