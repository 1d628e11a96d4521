package guard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
)

const (
	// skew is how far poolmgr's view of the routes can be ahead of a router's, or behind it. So
	// a request waits that long for a Secret that has not come yet, and a Secret that poolmgr no
	// longer sends is kept that long.
	skew           = 5 * time.Second
	reconnectPause = 250 * time.Millisecond
)

// secrets holds what poolmgr has sent last, and keeps it while poolmgr cannot be reached.
type secrets struct {
	start   func()
	log     *slog.Logger
	current atomic.Pointer[snapshot]
}

// snapshot is immutable.
type snapshot struct {
	byName map[string]*secret
	// dropped holds, for each Secret that poolmgr no longer sends, since when that is so.
	dropped  map[string]time.Time
	replaced chan struct{}
}

// secret is one Secret, parsed in each way that a route asks for.
type secret struct {
	sent                   protocol.RouteSecret
	apiKeys                func() map[[sha256.Size]byte]string
	sharedKeys, publicKeys func() []jose.JSONWebKey
}

func newSecrets(
	ctx context.Context, watch func(context.Context, func(protocol.RouteSecrets)) error, log *slog.Logger,
) *secrets {
	s := &secrets{log: log}
	s.current.Store(&snapshot{replaced: make(chan struct{})})
	s.start = sync.OnceFunc(func() {
		go loop.Repeat(ctx, reconnectPause, func() error {
			err := watch(ctx, s.apply)
			log.Debug("the stream of keys from poolmgr has ended", "error", err)
			return err
		})
	})
	return s
}

func (s *secrets) apply(sent protocol.RouteSecrets) {
	before, now := s.current.Load(), time.Now()
	after := &snapshot{map[string]*secret{}, map[string]time.Time{}, make(chan struct{})}
	for name, known := range before.byName {
		since, dropped := before.dropped[name]
		if !dropped {
			since = now
		}
		if _, named := sent[name]; !named && now.Sub(since) < skew {
			after.byName[name], after.dropped[name] = known, since
		}
	}
	for name, content := range sent {
		after.byName[name] = before.byName[name]
		if known := after.byName[name]; known == nil || !reflect.DeepEqual(known.sent, content) {
			after.byName[name] = newSecret(content, s.log.With("secret", name))
		}
	}
	s.current.Store(after)
	close(before.replaced)
}

// source returns a function that gives a Secret as it is at that time, or an empty one.
func (s *secrets) source(namespace, name string) func(context.Context) *secret {
	s.start()
	name = namespace + "/" + name
	const problem = "poolmgr has not sent it; see whether poolmgr runs"
	unsent := newSecret(protocol.RouteSecret{Problem: problem}, s.log.With("secret", name))
	return func(ctx context.Context) *secret {
		var timeout <-chan time.Time
		for {
			current := s.current.Load()
			since, dropped := current.dropped[name]
			if current.byName[name] != nil && (!dropped || time.Since(since) < skew) {
				return current.byName[name]
			}
			if timeout == nil {
				timeout = time.After(skew)
			}
			select {
			case <-current.replaced:
			case <-timeout:
				return unsent
			case <-ctx.Done():
				return unsent
			}
		}
	}
}

// newSecret parses a Secret only when a request first needs it, and so logs each fault once.
func newSecret(sent protocol.RouteSecret, log *slog.Logger) *secret {
	entries := slices.Sorted(maps.Keys(sent.Data))
	warnNoKeys := func() {
		const unusable = "the Secret holds none that can be used; add one with `gitfn secret set`"
		log.Warn("a route has no keys, and answers 503", "cause", cmp.Or(sent.Problem, unusable))
	}
	parseAll := func(parse func([]byte) ([]jose.JSONWebKey, error)) func() []jose.JSONWebKey {
		return sync.OnceValue(func() (all []jose.JSONWebKey) {
			for _, entry := range entries {
				keys, err := parse(sent.Data[entry])
				if err != nil {
					log.Warn("a route's key is left out", "cause", "the entry "+entry+" "+err.Error())
				}
				all = append(all, keys...)
			}
			if len(all) > maxKeys {
				log.Warn("a route has more keys than the limit, and the last are left out; remove old ones",
					"limit", maxKeys)
			} else if all == nil {
				warnNoKeys()
			}
			return all[:min(len(all), maxKeys)]
		})
	}
	return &secret{
		sent: sent, sharedKeys: parseAll(parseShared), publicKeys: parseAll(parsePublic),
		apiKeys: sync.OnceValue(func() map[[sha256.Size]byte]string {
			names := map[[sha256.Size]byte]string{}
			for _, entry := range entries {
				for line := range bytes.Lines(sent.Data[entry]) {
					if key := tidy(line); len(key) > 0 {
						names[sha256.Sum256(key)] = entry
					}
				}
			}
			if len(names) == 0 {
				warnNoKeys()
			}
			return names
		}),
	}
}
