package forge

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"gitfn.dev/gitfn/internal/wire"
)

const (
	// maxHookBytes is above what GitHub sends. During a flood of forged hooks, the limit is floodHookBytes.
	maxHookBytes   = 25 << 20
	floodHookBytes = 1 << 20
	maxHookTime    = 10 * time.Second
	// Each Repository takes hookBurst signed hooks at once and then one a second, and as many forged ones.
	hookBurst = 60
	// warningTime is how long a forged hook shows.
	warningTime = 10 * time.Minute
)

var forgedWarning = fmt.Sprintf("a webhook with a wrong signature was refused in the last %.0f minutes; "+
	"if the git host sent it, give the host the secret that webhookSecretRef names", warningTime.Minutes())

// Receiver takes one Repository's webhooks. It is safe for concurrent use.
//
// Nothing tells a forged hook from a real one before its signature is checked, not
// even its address behind a proxy. So all are checked, and only then counted, apart.
type Receiver struct {
	// OnPush, if set, is called for each push that a signed hook tells of. Set it before the first hook.
	OnPush func(Push)

	nudge          func()
	warn           func(text string)
	signed, forged *rate.Limiter

	mu sync.Mutex
	// owed is the nudge for hooks over the limit. calm takes the warning back.
	owed, calm *time.Timer
}

// NewReceiver returns a Receiver that calls nudge for signed hooks, and warn with a constant
// text for forged ones, or with "".
func NewReceiver(nudge func(), warn func(text string)) *Receiver {
	return &Receiver{
		nudge: nudge, warn: warn, signed: rate.NewLimiter(1, hookBurst), forged: rate.NewLimiter(1, hookBurst),
	}
}

// Receive answers a hook. Any that is signed brings a fetch, whatever its content.
func (h *Receiver) Receive(w http.ResponseWriter, r *http.Request, secret string) {
	err := h.receive(w, r, secret)
	if err == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if wire.StatusOf(err) == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	wire.Fail(w, err)
}

func (h *Receiver) receive(w http.ResponseWriter, r *http.Request, secret string) error {
	limit := int64(maxHookBytes)
	if h.forged.Tokens() < hookBurst/2 {
		limit = floodHookBytes
	}
	tooLarge := wire.Errorf(http.StatusRequestEntityTooLarge,
		"the webhook is over the limit of %d MiB; the next poll finds the push", limit>>20)
	if r.ContentLength > limit {
		return tooLarge
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(maxHookTime)) // It fails only without a connection.
	var start bodyStart
	signed, err := authentic(r.Header,
		io.TeeReader(http.MaxBytesReader(w, r.Body, limit), &start), secret, time.Now())
	if signed {
		if h.OnPush != nil {
			for _, push := range pushesOf(start) {
				h.OnPush(push)
			}
		}
		return h.accept()
	}
	// A body that never ends costs as much as a forged one.
	allowed := h.forged.Allow()
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	} else if err != nil {
		return wire.Errorf(http.StatusBadRequest, "the webhook's body did not come whole within %v", maxHookTime)
	} else if !allowed {
		return wire.Errorf(http.StatusTooManyRequests,
			"the signature is wrong, and such webhooks are over the limit of one a second")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.warn(forgedWarning)
	if h.calm == nil {
		h.calm = time.AfterFunc(warningTime, func() { h.warn("") })
	}
	h.calm.Reset(warningTime)
	return wire.Errorf(http.StatusUnauthorized, "the signature is missing or wrong; "+
		"sign the body with the Repository's webhook secret")
}

func (h *Receiver) accept() error {
	if h.signed.Allow() {
		h.nudge()
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// Hosts do not send a hook again, so the last of a burst must not be lost.
	if h.owed == nil {
		h.owed = time.AfterFunc(time.Second, func() {
			h.mu.Lock()
			h.owed = nil
			h.mu.Unlock()
			h.nudge()
		})
	}
	return wire.Errorf(http.StatusTooManyRequests, "webhooks are over the limit of one a second; "+
		"a fetch follows all the same")
}
