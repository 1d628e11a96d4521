package protocol

import (
	"context"
	"net/http"
	"net/url"

	"gitfn.dev/gitfn/internal/wire"
)

// Headers that tell a function who the authenticated caller is.
const (
	// SubjectHeader is the name of an API key's entry, or a token's sub.
	SubjectHeader = "X-Gitfn-Subject"
	// ClaimsHeader is a token's claims, as JSON in ASCII.
	ClaimsHeader = "X-Gitfn-Claims"
)

// RouteSecret is a Secret that a route's auth names.
type RouteSecret struct {
	Data map[string][]byte `json:"data,omitempty"`
	// Problem says why there is no Data, as "cause; fix".
	Problem string `json:"problem,omitempty"`
}

// RouteSecrets is keyed by NAMESPACE/NAME. poolmgr decides which Secrets to send, so a router
// needs no right to read Secrets, and cannot ask for one that no route names.
type RouteSecrets map[string]RouteSecret

// WatchKeys calls apply with all RouteSecrets, and again after each change,
// until the stream breaks or ctx ends.
func (p Pool) WatchKeys(ctx context.Context, apply func(RouteSecrets)) error {
	return wire.Stream(ctx, p.Client, "/keys", apply)
}

// BrokerLogin is a Secret that a queue trigger names.
type BrokerLogin struct {
	Data    map[string][]byte `json:"data,omitempty"`
	Missing bool              `json:"missing,omitempty"`
}

// BrokerLogin returns a Secret, provided that a live queue trigger names it. The queue consumer
// talks to tenants' servers, so it has no right to read Secrets itself.
func (p Pool) BrokerLogin(ctx context.Context, namespace, name string) (login BrokerLogin, err error) {
	err = p.Call(ctx, http.MethodGet, "/logins/"+url.PathEscape(namespace)+"/"+url.PathEscape(name), nil, &login)
	return login, err
}
