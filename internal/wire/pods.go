package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/loop"
)

const (
	// PodTokensPath is where poolmgr streams its PodTokens, and where storage takes a Vouch.
	PodTokensPath = "/pod-tokens"
	// unknownTokenWait is how long a request with an unknown token waits for it to become known.
	// A new pod can call before its token has been announced, and a part that has just restarted
	// knows no tokens yet.
	unknownTokenWait = 3 * time.Second
	// reconnectPause is well below unknownTokenWait, so that such a request outlasts a
	// reconnect.
	reconnectPause = 200 * time.Millisecond
)

// PodTokens holds the Fingerprints of the tokens of the pods that run now. The part that makes
// the pods has the original, and the parts that pods call keep copies. It lives only in memory,
// so a crash cannot leave a token valid after its pod has gone.
//
// Its zero value is empty. It is safe for concurrent use.
type PodTokens struct {
	mu sync.Mutex
	// holders counts, by fingerprint, the calls of Hold that are not released.
	holders map[string]int
	// changed is closed at the next change. It is nil while nobody waits for one.
	changed chan struct{}
}

// Hold makes the token with this fingerprint valid, until release is called.
func (p *PodTokens) Hold(fingerprint string) (release func()) {
	p.count(fingerprint, +1)
	return sync.OnceFunc(func() { p.count(fingerprint, -1) })
}

func (p *PodTokens) count(fingerprint string, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holders == nil {
		p.holders = map[string]int{}
	}
	if p.holders[fingerprint] += change; p.holders[fingerprint] == 0 {
		delete(p.holders, fingerprint)
	}
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// read calls look under the lock, and returns a channel that is closed at the next change.
func (p *PodTokens) read(look func()) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	look()
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.changed
}

// await reports whether a token is valid now, or becomes so within unknownTokenWait.
func (p *PodTokens) await(ctx context.Context, fingerprint string) (valid bool) {
	for deadline := time.Now().Add(unknownTokenWait); ; {
		changed := p.read(func() { valid = p.holders[fingerprint] > 0 })
		if valid {
			return true
		}
		select {
		case <-changed:
		case <-time.After(time.Until(deadline)):
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// tokenUpdate is one message of the stream. The first lists all fingerprints as Begun.
type tokenUpdate struct {
	Begun []string `json:"begun,omitempty"`
	Ended []string `json:"ended,omitempty"`
}

// ServeStream is the handler that Follow calls. It sends all fingerprints, and then each change.
func (p *PodTokens) ServeStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/jsonl")
	for sent := map[string]bool{}; ; {
		var update tokenUpdate
		changed := p.read(func() {
			for fingerprint := range p.holders {
				if !sent[fingerprint] {
					sent[fingerprint], update.Begun = true, append(update.Begun, fingerprint)
				}
			}
			for fingerprint := range sent {
				if p.holders[fingerprint] == 0 {
					delete(sent, fingerprint)
					update.Ended = append(update.Ended, fingerprint)
				}
			}
		})
		if json.NewEncoder(w).Encode(update) != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// Follow keeps p a copy of another part's PodTokens, until ctx ends. While that part cannot be
// reached, its last list stays valid, because its pods go on running.
func (p *PodTokens) Follow(ctx context.Context, from *Client) {
	releases := map[string]func(){}
	loop.Repeat(ctx, reconnectPause, func() error {
		// The first message replaces what the last connection left.
		earlier := releases
		return Stream(ctx, from, PodTokensPath, func(update tokenUpdate) {
			if earlier != nil {
				releases = map[string]func(){}
			}
			for _, fingerprint := range update.Begun {
				releases[fingerprint] = p.Hold(fingerprint)
			}
			for _, release := range earlier {
				release()
			}
			earlier = nil
			for _, fingerprint := range update.Ended {
				if release := releases[fingerprint]; release != nil {
					release()
					delete(releases, fingerprint)
				}
			}
		})
	})
}

// Vouch makes a token valid at another part until ctx ends, by keeping a request open there.
// That way the token ends if this process dies, and is announced again if the other restarts.
func Vouch(ctx context.Context, to *Client, token string) {
	path := PodTokensPath + "/" + Fingerprint(token)
	loop.Repeat(ctx, reconnectPause, func() error {
		// An answer also ends the token there, so it counts as a failure too.
		return cmp.Or(to.Call(ctx, http.MethodPut, path, nil, nil), io.EOF)
	})
}

// ServeVouch is the handler that Vouch calls. Its pattern must end in {fingerprint}.
func (p *PodTokens) ServeVouch(_ http.ResponseWriter, r *http.Request) {
	defer p.Hold(r.PathValue("fingerprint"))()
	<-r.Context().Done()
}
