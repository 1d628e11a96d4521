// Package secretfeed passes Secrets to the parts that have no right to read them: routes' keys
// to the routers, and brokers' logins to the queue consumer.
//
// It gives out only the Secrets that something in the live view names. A Feed is safe for
// concurrent use.
package secretfeed

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/inputs"
)

// Feed serves those Secrets.
type Feed struct {
	secrets *inputs.Cache
	log     *slog.Logger

	mu    sync.Mutex
	state *live.State
	// streams has a signal for each router that listens.
	streams map[loop.Signal]struct{}
}

// New returns a Feed that reads through a cache.
func New(secrets *inputs.Cache, log *slog.Logger) *Feed {
	return &Feed{
		secrets: secrets, log: log, state: &live.State{Loose: &live.Group{}},
		streams: map[loop.Signal]struct{}{},
	}
}

// Follow takes in a new State.
func (f *Feed) Follow(state *live.State) {
	f.mu.Lock()
	f.state = state
	f.mu.Unlock()
	f.Changed()
}

// Changed has each stream look at its Secrets again.
func (f *Feed) Changed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for changed := range f.streams {
		changed.Raise()
	}
}

// groups includes candidates, so that their Secrets are there before the flip.
func (f *Feed) groups() []*live.Group {
	f.mu.Lock()
	state := f.state
	f.mu.Unlock()
	groups := []*live.Group{state.Loose}
	channels := slices.Collect(maps.Values(state.Channels))
	for _, channel := range slices.AppendSeq(channels, maps.Values(state.Previews)) {
		groups = append(groups, channel.Groups()...)
	}
	return groups
}
