package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// saveDelay keeps the write out of a deployment's way, and joins those of a storm of pushes.
	saveDelay      = 2 * time.Second
	storageTimeout = 2 * time.Second
)

// Run copies changes to storage until ctx ends, and once more then.
// It forgets the Channels that no longer exist.
func (j *Journal) Run(ctx context.Context, exists func(channel string) bool) {
	saveAll := func() error {
		j.mu.Lock()
		maps.DeleteFunc(j.channels, func(name string, _ *book) bool { return !exists(name) })
		names := slices.Collect(maps.Keys(j.channels))
		j.mu.Unlock()
		for _, name := range names {
			if err := j.save(context.WithoutCancel(ctx), name); err != nil {
				j.log.Debug("cannot store the journal", "channel", name, "error", err)
				return err
			}
		}
		return nil
	}
	loop.Reconcile(ctx, j.dirty, time.Minute, func() error {
		if !loop.Sleep(ctx, saveDelay) {
			return nil
		}
		return saveAll()
	})
	_ = saveAll() // It has logged a failure, and there is no later chance.
}

func (j *Journal) save(ctx context.Context, channel string) error {
	if err := j.load(ctx, channel); err != nil {
		return err
	}
	j.mu.Lock()
	b := j.book(channel)
	entries, unsaved := b.entries, b.unsaved
	b.unsaved = false
	j.mu.Unlock()
	if !unsaved {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	encoded, err := json.Marshal(entries)
	if err == nil {
		err = j.storage.Put(ctx, protocol.JournalPrefix+channel, bytes.NewReader(encoded))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	b.unsaved = b.unsaved || err != nil
	return err
}

// load puts the entries of earlier runs behind those of this one, once.
func (j *Journal) load(ctx context.Context, channel string) error {
	j.mu.Lock()
	loaded := j.book(channel).loaded
	j.mu.Unlock()
	if loaded {
		return nil
	}
	entries, err := j.stored(ctx, channel)
	if err != nil {
		return err
	}
	if len(entries) > 0 && entries[0].State == v1.Pending {
		entries[0].State, entries[0].Running = Abandoned, false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if b := j.book(channel); !b.loaded {
		for _, entry := range slices.Backward(b.entries) {
			entries = with(entries, entry)
		}
		b.entries, b.loaded = entries, true
	}
	return nil
}

func (j *Journal) stored(ctx context.Context, channel string) (entries []Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	encoded, err := j.storage.GetAll(ctx, protocol.JournalPrefix+channel)
	if wire.StatusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if json.Unmarshal(encoded, &entries) != nil {
		j.log.Warn("the stored journal is damaged, and starts anew", "channel", channel)
		entries = nil
	}
	return entries, err
}
