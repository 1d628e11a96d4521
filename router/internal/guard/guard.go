// Package guard holds requests to their route's CORS, rate limit and auth.
//
// A Guard is immutable. What must outlast a commit, which is budgets and keys,
// is in the one Set of a router. Both are safe for concurrent use.
package guard

import (
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net/http"
	"net/netip"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Set makes Guards, and holds what they share.
type Set struct {
	budgets *budgets
	secrets *secrets
	issuers *issuers
}

// NewSet returns a Set that works until ctx ends. It calls poolmgr only once a route names a Secret.
func NewSet(ctx context.Context, pool protocol.Pool, log *slog.Logger) *Set {
	return &Set{newBudgets(), newSecrets(ctx, pool.WatchKeys, log), newIssuers(ctx, log)}
}

// Guard is one route's.
type Guard struct {
	// CORS can be nil, as can the others.
	CORS  *CORS
	limit *limit
	auth  *auth
}

// Guard returns nil for a route that has none. preview names its Channel, if that is a preview's.
func (s *Set) Guard(trigger *v1.HTTPTrigger, preview string, granted grants.Grants) *Guard {
	spec := &trigger.Spec
	if spec.Guards == (v1.Guards{}) {
		return nil
	}
	g := &Guard{}
	if spec.Auth != nil {
		g.auth = s.newAuth(trigger.Namespace, spec.Auth, granted)
	}
	if spec.CORS != nil {
		g.CORS = newCORS(spec, g.auth)
	}
	if spec.RateLimit != nil {
		// No commit is in the name, so a push refills no budget, and a canary's two sides share one.
		g.limit = newLimit(s.budgets, trigger.Namespace, maphash.String(seed, fmt.Sprint(preview, "/", trigger.Namespace, "/", trigger.Name)), spec.RateLimit)
	}
	return g
}

// Identity is whom auth has let in. It is empty on a route without auth.
type Identity struct {
	// Subject and Claims are safe in a header.
	Subject, Claims string
}

// Admit returns a *wire.Error if a request may not pass, and then adds to answer
// the headers that go with that. It removes an API key from the request.
func (g *Guard) Admit(r *http.Request, client netip.Addr, answer http.Header) (who Identity, err error) {
	// By address, refused requests count too, which slows guessing. The other
	// budgets must not be there for strangers to spend.
	early := g.limit != nil && g.limit.by == v1.ByClient
	if early {
		if err := g.limit.take(client, "", answer); err != nil {
			return who, err
		}
	}
	if who, err = g.Identify(r, answer); err != nil || early || g.limit == nil {
		return who, err
	}
	return who, g.limit.take(client, who.Subject, answer)
}

// Identify is Admit without the rate limit.
func (g *Guard) Identify(r *http.Request, answer http.Header) (Identity, error) {
	if g.auth == nil {
		return Identity{}, nil
	}
	return g.auth.identify(r, answer)
}
