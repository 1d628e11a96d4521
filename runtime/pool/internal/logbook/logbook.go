// Package logbook keeps the latest output of each function in storage.
//
// Memory holds only what is not stored yet, and what a follower has not read
// yet. Both are bounded by dropping the oldest lines, so writing never waits for
// storage or for a reader. A Book is safe for concurrent use.
package logbook

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

const (
	// maxSize is how many bytes of a function's output are kept.
	maxSize = 256 << 10
	// maxLine is where a line is cut.
	maxLine = 8 << 10

	batchDelay     = 2 * time.Second
	storageTimeout = 10 * time.Second
)

// Book holds the logs of all functions.
type Book struct {
	storage protocol.Storage
	log     *slog.Logger
	written loop.Signal
	// moving is held while lines move from memory to storage. A reader in between would see them
	// twice, or not at all.
	moving sync.Mutex

	mu        sync.Mutex
	unstored  map[types.NamespacedName][]byte
	followers map[*follower]struct{}
}

type follower struct {
	function types.NamespacedName
	unread   []byte
	written  loop.Signal
}

// New returns a Book, which stores nothing until Run is called.
func New(storage protocol.Storage, log *slog.Logger) *Book {
	return &Book{
		storage: storage, log: log, written: loop.NewSignal(),
		unstored: map[types.NamespacedName][]byte{}, followers: map[*follower]struct{}{},
	}
}

// Run stores new lines in batches until ctx ends, and then once more.
func (b *Book) Run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-b.written:
		case <-ctx.Done():
		}
		loop.Sleep(ctx, batchDelay)
		last := ctx.Err() != nil
		err := b.storeAll(context.WithoutCancel(ctx))
		if err != nil && (last || !failing) {
			b.log.Warn("cannot store the functions' logs", "error", err)
		}
		if failing = err != nil; last {
			return
		}
	}
}

func (b *Book) storeAll(ctx context.Context) (failure error) {
	b.mu.Lock()
	functions := slices.Collect(maps.Keys(b.unstored))
	b.mu.Unlock()
	for _, function := range functions {
		if err := b.store(ctx, function); err != nil {
			failure = err
			b.written.Raise()
			if _, answered := errors.AsType[*wire.Error](err); !answered {
				break // Storage is away, and each of the others would wait for it too.
			}
		}
	}
	return failure
}

func (b *Book) store(ctx context.Context, function types.NamespacedName) error {
	b.moving.Lock()
	defer b.moving.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	stored, err := openStored(ctx, b.storage, function)
	if err != nil {
		return err
	}
	b.mu.Lock()
	lines := b.unstored[function]
	delete(b.unstored, function)
	b.mu.Unlock()

	if err := stored.append(ctx, tail(lines)); err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.unstored[function] = appendLines(lines, b.unstored[function])
		return err
	}
	return stored.trim(ctx)
}

// Read calls send with a function's kept lines. With follow, it goes on with
// new ones until ctx ends or send fails.
func (b *Book) Read(
	ctx context.Context, function types.NamespacedName, follow bool, send func(lines []byte) error,
) error {
	f := &follower{function: function, written: loop.NewSignal()}
	lines, err := b.open(ctx, f)
	if err != nil {
		return err
	}
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.followers, f)
	}()
	for {
		if err := send(lines); err != nil || !follow {
			return err
		}
		select {
		case <-f.written:
		case <-ctx.Done():
			return nil
		}
		b.mu.Lock()
		lines, f.unread = f.unread, nil
		b.mu.Unlock()
	}
}

// open returns the lines so far, and has f get all later ones.
func (b *Book) open(ctx context.Context, f *follower) ([]byte, error) {
	b.moving.Lock()
	defer b.moving.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	log, err := openStored(ctx, b.storage, f.function)
	if err != nil {
		return nil, err
	}
	stored, err := log.read(ctx)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.followers[f] = struct{}{}
	return tail(append(stored, b.unstored[f.function]...)), nil
}

func (b *Book) add(function types.NamespacedName, lines []byte) {
	if len(lines) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unstored[function] = appendLines(b.unstored[function], lines)
	b.written.Raise()
	for f := range b.followers {
		if f.function == function {
			f.unread = appendLines(f.unread, lines)
			f.written.Raise()
		}
	}
}

// appendLines drops old lines only at twice the size, so that a flood does not
// move the whole log with each write.
func appendLines(log, lines []byte) []byte {
	if log = append(log, lines...); len(log) > 2*maxSize {
		return append(log[:0], tail(log)...)
	}
	return log
}

// tail returns the last whole lines that fit in maxSize.
func tail(lines []byte) []byte {
	if len(lines) <= maxSize {
		return lines
	}
	_, rest, _ := bytes.Cut(lines[len(lines)-maxSize-1:], []byte("\n"))
	return rest
}
