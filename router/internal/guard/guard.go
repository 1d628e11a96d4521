// Package guard applies a route's CORS rules, rate limit and authentication to requests.
//
// A Guard is immutable. Rate-limit budgets and keys must outlast a commit, so they are in the
// router's one Set. Both types are safe for concurrent use.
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

// Guard checks the requests of one route.
type Guard struct {
	// Each of these is nil if the route does not have it.
	CORS  *CORS
	limit *limit
	auth  *auth
}

// Guard returns a route's Guard, or nil if it needs none. preview names the route's Channel if
// that is a preview, and is empty in production.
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
		// The ID has no commit in it, so that a push does not refill a budget, and both sides of
		// a canary share one.
		routeID := maphash.String(seed, fmt.Sprint(preview, "/", trigger.Namespace, "/", trigger.Name))
		g.limit = newLimit(s.budgets, trigger.Namespace, routeID, spec.RateLimit)
	}
	return g
}

// Identity is the authenticated caller. It is empty on a route without auth.
type Identity struct {
	// Subject and Claims are safe in a header.
	Subject, Claims string
}

// Admit returns a *wire.Error if a request may not pass, and then adds to answer
// the headers that go with that. It removes an API key from the request.
func (g *Guard) Admit(r *http.Request, client netip.Addr, answer http.Header) (who Identity, err error) {
	// A limit by address comes before authentication, so that it slows the guessing of keys. Any
	// other comes after, so that strangers cannot use up the budget of real callers.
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
