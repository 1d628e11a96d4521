package guard

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// errNoKeys goes to the caller, so it names no Secret and no URL.
var errNoKeys = wire.Errorf(http.StatusServiceUnavailable,
	"the route's keys are not available; gitfn's log has the cause")

type auth struct {
	// headers is where to look for the credential, in order.
	headers []string
	// secret says that the credential is removed before the function gets the request.
	secret  bool
	missing error
	verify  func(ctx context.Context, credential string) (Identity, error)
}

func refuse(format string, args ...any) error {
	return wire.Errorf(http.StatusUnauthorized, format, args...)
}

func (s *Set) newAuth(namespace string, spec *v1.Auth, granted grants.Grants) *auth {
	a, what := &auth{headers: []string{"Authorization"}}, "a token"
	switch {
	case spec.APIKey != nil:
		a.headers, a.secret, what = []string{"X-Api-Key", "Authorization"}, true, "an API key"
		a.verify = verifyAPIKey(s.secrets.source(namespace, spec.APIKey.SecretRef.Name))
	case spec.JWT != nil:
		a.verify = verifyToken(spec.JWT, s.tokenKeys(namespace, spec.JWT, granted))
	default: // A later gitfn may have stored a kind of auth that this one does not know.
		a.verify = func(context.Context, string) (Identity, error) { return Identity{}, errNoKeys }
	}
	if spec.Header != "" {
		a.headers = []string{http.CanonicalHeaderKey(spec.Header)}
	}
	where := strings.Replace(strings.Join(a.headers, " or "), "Authorization", "Authorization: Bearer", 1)
	a.missing = refuse("the route needs %s; send it in %s", what, where)
	return a
}

func (a *auth) identify(r *http.Request, answer http.Header) (Identity, error) {
	for _, name := range a.headers {
		values := r.Header[name]
		if len(values) == 0 {
			continue
		}
		credential := values[0]
		if scheme, rest, _ := strings.Cut(credential, " "); strings.EqualFold(scheme, "Bearer") {
			credential = strings.TrimSpace(rest)
		}
		who, err := Identity{}, errRepeated
		// With several values, the function might read one that was not verified.
		if len(values) == 1 {
			who, err = a.verify(r.Context(), credential)
		}
		if err != nil && !errors.Is(err, errNoKeys) {
			answer.Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		}
		if a.secret {
			delete(r.Header, name)
		}
		return who, err
	}
	answer.Set("WWW-Authenticate", "Bearer")
	return Identity{}, a.missing
}

var (
	errRepeated = refuse("the request has several credentials; send one")
	errWrongKey = refuse("the API key is not valid")
)

func verifyAPIKey(source func(context.Context) *secret) func(context.Context, string) (Identity, error) {
	return func(ctx context.Context, key string) (Identity, error) {
		names := source(ctx).apiKeys()
		if len(names) == 0 {
			return Identity{}, errNoKeys
		}
		// Keys are looked up by digest, so the time that this takes reveals nothing about them.
		name, ok := names[sha256.Sum256([]byte(key))]
		if !ok {
			return Identity{}, errWrongKey
		}
		return Identity{Subject: name}, nil
	}
}
