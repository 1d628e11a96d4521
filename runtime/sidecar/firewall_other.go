//go:build !linux

package sidecar

import "errors"

// ClosePort fails, as only Linux runs pods.
func ClosePort(uint16) error { return errors.ErrUnsupported }
