package wire

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

const (
	// PodTokensPath is where poolmgr streams its PodTokens, and where storage takes a Vouch.
	PodTokensPath = "/pod-tokens"
	// newsPatience is how long a request with an unknown token waits. A new pod can
	// be quicker than the news of it, and a part that has restarted has heard none yet.
	newsPatience = 3 * time.Second
	// reconnectPause is well below newsPatience.
	reconnectPause = 200 * time.Millisecond
)

// PodTokens holds the Fingerprints of the tokens of the pods that run now. The part
// that makes the pods keeps one, and the parts that pods call keep copies. Nothing is
// stored, so no token can outlive its pod by being forgotten.
//
// Its zero value is empty. It is safe for concurrent use.
type PodTokens struct {
	mu sync.Mutex
	// holders counts, by fingerprint, the calls of Hold that are not released.
	holders map[string]int
	// changed is closed at the next change. It is nil while nobody waits for one.
	changed chan struct{}
}

// Hold makes the token with this fingerprint good, until release is called.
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

// await reports whether a token is good now, or becomes so within newsPatience.
func (p *PodTokens) await(ctx context.Context, fingerprint string) (good bool) {
	for deadline := time.Now().Add(newsPatience); ; {
		changed := p.read(func() { good = p.holders[fingerprint] > 0 })
		if good {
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

// podNews is one message of the stream. The first lists all fingerprints as Begun.
type podNews struct {
	Begun []string `json:"begun,omitempty"`
	Ended []string `json:"ended,omitempty"`
}

// ServeStream serves Follow.
func (p *PodTokens) ServeStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/jsonl")
	for sent := map[string]bool{}; ; {
		var news podNews
		changed := p.read(func() {
			for fingerprint := range p.holders {
				if !sent[fingerprint] {
					sent[fingerprint], news.Begun = true, append(news.Begun, fingerprint)
				}
			}
			for fingerprint := range sent {
				if p.holders[fingerprint] == 0 {
					delete(sent, fingerprint)
					news.Ended = append(news.Ended, fingerprint)
				}
			}
		})
		if json.NewEncoder(w).Encode(news) != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// Follow holds the tokens that another part lists, until ctx ends. While that part
// is away, its last list stands, because its pods go on running.
func (p *PodTokens) Follow(ctx context.Context, from *Client) {
	releases := map[string]func(){}
	keepConnected(ctx, func() {
		// The first message replaces what the last connection left.
		earlier := releases
		_ = Stream(ctx, from, PodTokensPath, func(news podNews) { // Whatever ends it, it is opened again.
			if earlier != nil {
				releases = map[string]func(){}
			}
			for _, fingerprint := range news.Begun {
				releases[fingerprint] = p.Hold(fingerprint)
			}
			for _, release := range earlier {
				release()
			}
			earlier = nil
			for _, fingerprint := range news.Ended {
				if release := releases[fingerprint]; release != nil {
					release()
					delete(releases, fingerprint)
				}
			}
		})
	})
}

// Vouch makes a token good at another part until ctx ends, by keeping a request open
// there. So the token also ends if this process dies, and outlasts a restart of the other.
func Vouch(ctx context.Context, to *Client, token string) {
	keepConnected(ctx, func() {
		_ = to.Call(ctx, http.MethodPut, PodTokensPath+"/"+Fingerprint(token), nil, nil) // It ends only by failing.
	})
}

// ServeVouch serves Vouch, at a pattern that ends in {fingerprint}.
func (p *PodTokens) ServeVouch(_ http.ResponseWriter, r *http.Request) {
	defer p.Hold(r.PathValue("fingerprint"))()
	<-r.Context().Done()
}

func keepConnected(ctx context.Context, connect func()) {
	for {
		connect()
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return
		}
	}
}
