//go:build !linux

package sandbox

import (
	"fmt"
	"os"

	"gitfn.dev/gitfn/runtime/internal/sandbox/initproc"
)

var errNotLinux = fmt.Errorf("%w: only Linux has what one needs", ErrUnsupported)

// Detect returns why there can be no sandbox here.
func Detect(string) (Support, error) { return Support{}, errNotLinux }

func startInit(bool, *os.File) (*os.Process, *initproc.Conn, error) { return nil, nil, errNotLinux }
