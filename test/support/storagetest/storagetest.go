// Package storagetest runs the real storage service for a test.
package storagetest

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/storage"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Start serves dir until the test ends.
func Start(t testing.TB, dir string) protocol.Storage {
	endpoint, client := wire.InMemory()
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- storage.Run(ctx, storage.Config{Dir: dir, Endpoint: endpoint}) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Errorf("storage: %v", err)
		}
	})
	return protocol.Storage{Client: client}
}

// Put stores content as an archive.
func Put(t testing.TB, s protocol.Storage, content []byte) v1.Checksum {
	t.Helper()
	sum := v1.ChecksumOf(content)
	if err := s.Put(t.Context(), protocol.ArchiveKey(sum), bytes.NewReader(content)); err != nil {
		t.Fatal(err)
	}
	return sum
}

// Zip packs files, by path. Content that starts with "#!" makes an executable,
// and "-> TARGET" makes a link.
func Zip(t testing.TB, contents map[string]string) []byte {
	t.Helper()
	var files []archive.File
	for name, content := range contents {
		file := archive.File{
			Path: name, Executable: strings.HasPrefix(content, "#!"),
			Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil },
		}
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			file.Link = target
		}
		files = append(files, file)
	}
	var zip bytes.Buffer
	if err := archive.Write(&zip, files); err != nil {
		t.Fatal(err)
	}
	return zip.Bytes()
}
