// Package output collects what a part writes, for a test that reads it meanwhile.
package output

import (
	"strings"
	"sync"
)

// Buffer is safe for concurrent use. Its zero value is ready.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// String returns all that has been written so far.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
