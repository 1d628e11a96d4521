//go:build !linux

package sandbox

import (
	"errors"
	"os"

	"gitfn.dev/gitfn/runtime/internal/sandbox/initproc"
)

var errNotLinux = errors.New("only Linux has what a sandbox needs")

// Detect returns why there can be no sandbox here.
func Detect() (Support, error) { return Support{}, errNotLinux }

func startInit(bool, *os.File) (*os.Process, *initproc.Conn, error) { return nil, nil, errNotLinux }
