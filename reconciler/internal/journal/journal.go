// Package journal records each commit's way through the sync steps, for the dashboard.
//
// Nothing serves from it, and no deployment waits for it: it is kept in memory, and
// copied to storage a moment later. A Journal is safe for concurrent use.
package journal

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/reconciler/internal/excerpt"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// keptEntries is how many of a Channel's last commits are kept. The last keptLive
	// that went live are kept beyond that, as one can roll back to them.
	keptEntries = 30
	keptLive    = 10
)

// Abandoned is the state of a commit that was left before its outcome, as for a newer one.
const Abandoned v1.State = "Abandoned"

// Entry is the last attempt at one commit. It is stored as JSON. Its slices never change in place.
type Entry struct {
	Revision string    `json:"revision"`
	Subject  string    `json:"subject"`
	Author   string    `json:"author"`
	Began    time.Time `json:"began,omitzero"`
	State    v1.State  `json:"state"`
	// Running says that the last of Steps has not ended.
	Running  bool   `json:"running,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	Steps    []Step `json:"steps,omitempty"`
	// Doing says how far a slow step has come, such as which builds run.
	Doing string `json:"doing,omitempty"`
	// Changes says what the commit did to the functions, once it is live.
	Changes  string    `json:"changes,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
	Warnings []Problem `json:"warnings,omitempty"`
}

// Step is one of the sync steps.
type Step struct {
	Name   string  `json:"name"`
	Millis float64 `json:"millis"`
	// Detail says what it works on.
	Detail string `json:"detail,omitempty"`
}

// Problem is a problem with the lines that it is about.
type Problem struct {
	v1.Problem
	Excerpts []excerpt.Excerpt `json:"excerpts,omitempty"`
}

// Journal holds the entries of all Channels.
type Journal struct {
	storage protocol.Storage
	log     *slog.Logger
	dirty   loop.Signal

	mu       sync.Mutex
	channels map[string]*book
	watchers map[loop.Signal]bool
}

// book is one Channel's entries, newest first.
type book struct {
	entries []Entry
	// loaded says that entries has those from storage, and unsaved that storage lacks some.
	loaded, unsaved bool
}

// New returns a Journal, which stores nothing until Run is called.
func New(storage protocol.Storage, log *slog.Logger) *Journal {
	return &Journal{
		storage: storage, log: log, dirty: loop.NewSignal(), channels: map[string]*book{},
		watchers: map[loop.Signal]bool{},
	}
}

// Read returns a Channel's entries, newest first. While storage is away, it returns those of this run.
func (j *Journal) Read(ctx context.Context, channel string) []Entry {
	_ = j.load(ctx, channel) // The next call tries again.
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.book(channel).entries)
}

// Watch raises changed after each change, until ctx ends.
func (j *Journal) Watch(ctx context.Context, changed loop.Signal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watchers[changed] = true
	context.AfterFunc(ctx, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.watchers, changed)
	})
}

func (j *Journal) book(channel string) *book {
	if j.channels[channel] == nil {
		j.channels[channel] = &book{}
	}
	return j.channels[channel]
}

func (j *Journal) write(channel string, entry Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	b := j.book(channel)
	b.entries, b.unsaved = with(b.entries, entry), true
	if !entry.Running {
		j.dirty.Raise()
	}
	for watcher := range j.watchers {
		watcher.Raise()
	}
}

// with puts an entry first. It takes the place of an earlier attempt at its commit, unless that went live.
func with(entries []Entry, entry Entry) []Entry {
	entry.Attempts = max(entry.Attempts, 1)
	if len(entries) > 0 && entries[0].Revision == entry.Revision {
		switch last := entries[0]; {
		case last.Began.Equal(entry.Began):
			entry.Attempts, entries = last.Attempts, entries[1:]
		case last.State != v1.Live:
			entry.Attempts, entries = last.Attempts+1, entries[1:]
		}
	}
	kept, live := []Entry{entry}, 0
	for i, older := range entries {
		if older.State == v1.Pending {
			older.State, older.Running = Abandoned, false
		}
		if older.State == v1.Live {
			live++
		}
		if i+1 < keptEntries || older.State == v1.Live && live <= keptLive {
			kept = append(kept, older)
		}
	}
	return kept
}
