package wire

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
)

// Scope is what a pod may ask of gitfn's parts. A pod runs users' code, so it gets a token for a
// Scope, and never a part's token.
type Scope struct {
	// Caller is a function's NAMESPACE/NAME. The pod can call the routes that this function can.
	Caller string `json:"caller,omitempty"`
	// Archives holds the checksums of the archives that the pod can read.
	Archives []string `json:"archives,omitempty"`
	// Build is set for a build's pod, to its namespace. Such a pod can also store its results.
	Build string `json:"build,omitempty"`
	// Preview says that the build is a preview's, which can write only previews' records.
	Preview bool `json:"preview,omitempty"`
	// Pod is a secret that differs for each pod. If it is set, the token's signature is ignored,
	// and the token is valid only while the Endpoint's Pods hold it.
	Pod string `json:"pod,omitempty"`
}

// Delegate returns a token for a Scope, signed with key.
func Delegate(key string, scope Scope) string {
	encoded, _ := json.Marshal(scope) // Strings always encode.
	claims := base64.RawURLEncoding.EncodeToString(encoded)
	return claims + "." + Derive(key, "scope "+claims)
}

// AuthenticateScoped is Authenticate, but also lets a request with a delegated
// token through if allow says so. allow can change the request's headers.
func (e Endpoint) AuthenticateScoped(next http.Handler, allow func(*http.Request, Scope) bool) http.Handler {
	forParts := e.Authenticate(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scope, ok := e.scopeOf(r.Context(), r.Header.Get(TokenHeader))
		if !ok {
			forParts.ServeHTTP(w, r)
			return
		}
		r.Header.Del(TokenHeader)
		if !allow(r, scope) {
			Fail(w, Errorf(http.StatusForbidden, "this token is not good for that"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// scopeOf returns the Scope of a delegated token. ok is false for any other or an invalid token.
func (e Endpoint) scopeOf(ctx context.Context, token string) (scope Scope, ok bool) {
	claims, signature, delegated := strings.Cut(token, ".")
	if !delegated {
		return scope, false
	}
	encoded, err := base64.RawURLEncoding.DecodeString(claims)
	if err != nil || json.Unmarshal(encoded, &scope) != nil {
		return scope, false
	}
	signedWith := func(key string) bool { return key != "" && TokenMatches(signature, Derive(key, "scope "+claims)) }
	if scope.Pod == "" && (signedWith(e.Token) || signedWith(e.Shared.validIn(0))) {
		return scope, true
	}
	return scope, e.Pods != nil && e.Pods.await(ctx, Fingerprint(token))
}
