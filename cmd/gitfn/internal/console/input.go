package console

import (
	"context"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
)

// Interruptibly returns the result of read, or gives up when ctx ends. A read of standard input
// cannot be cancelled, so without this Ctrl-C would do nothing.
func Interruptibly(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var content []byte
	done := make(chan error, 1)
	go func() {
		var err error
		content, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, exit.ErrReported
	case err := <-done:
		return content, err
	}
}
