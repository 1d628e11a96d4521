// Package exit gives errors the exit codes that scripts rely on.
package exit

import (
	"errors"
	"fmt"
)

// The exit codes.
const (
	Failed   = 1
	Usage    = 2
	TimedOut = 3
)

// Error is an error with an exit code.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// ErrReported fails a command that has already printed why.
var ErrReported error = &Error{Code: Failed}

// Usagef returns the error for a wrong command line.
func Usagef(format string, args ...any) error { return &Error{Usage, fmt.Sprintf(format, args...)} }

// Timeoutf returns the error for a time limit that has passed.
func Timeoutf(format string, args ...any) error {
	return &Error{TimedOut, fmt.Sprintf(format, args...)}
}

// Code returns the code of the Error that err wraps, or else Failed.
func Code(err error) int {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return Failed
}
