package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/utils/lru"

	"gitfn.dev/gitfn/internal/grants"
)

const (
	// Keys are fetched again in the background once they are no longer fresh. Doubtful ones, as after
	// a quiet time, may have been revoked: they serve only while their issuer is away, until they are stale.
	fresh    = 5 * time.Minute
	doubtful = 10 * time.Minute
	stale    = 24 * time.Hour
	// pause is the least time between fetches, which any forged token can ask for.
	pause        = 10 * time.Second
	fetchTimeout = 5 * time.Second
	maxJWKSBytes = 256 << 10
	maxIssuers   = 1000
)

// issuers holds the keys from each JWKS URL.
type issuers struct {
	// fetch gets a URL. Unless inner is set, it does so only over HTTPS, from a public address.
	fetch func(address string, inner bool) ([]byte, error)
	log   *slog.Logger

	mu    sync.Mutex
	known *lru.Cache
}

// issuerKey keeps what one namespace was granted from reaching another.
type issuerKey struct {
	url   string
	inner bool
}

type issuer struct {
	// keys is nil while they are not known, and empty if the issuer has none.
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	// away says that the last fetch failed.
	away bool
	// done is not nil during a fetch, and is closed after it.
	done chan struct{}
}

func newIssuers(ctx context.Context, log *slog.Logger) *issuers {
	// The address is checked as it is dialled, so no answer of DNS gets round it. A proxy would.
	public := &http.Transport{DialContext: (&net.Dialer{Control: refuseInner}).DialContext, DisableKeepAlives: true}
	anywhere := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &issuers{log: log, known: lru.New(maxIssuers), fetch: func(address string, inner bool) ([]byte, error) {
		if inner {
			return download(ctx, anywhere, address)
		} else if !strings.HasPrefix(address, "https://") {
			return nil, errors.New("plain HTTP needs a grant of jwksHosts; use HTTPS, or ask the operator")
		}
		return download(ctx, public, address)
	}}
}

func refuseInner(_, address string, _ syscall.RawConn) error {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !grants.IsPublic(parsed.Addr()) {
		return errors.New("the address is not public; ask the operator for a grant of jwksHosts")
	}
	return nil
}

// errGone is how a server answers for a realm or a pool of users that was deleted, keys and all.
var errGone = errors.New("the URL has no keys")

// download follows no redirect, which could leave the host that was granted.
func download(ctx context.Context, transport http.RoundTripper, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusGone {
		return nil, errGone
	} else if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the status is %d; write the URL that gives the keys, with no redirect", resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxJWKSBytes+1))
	if len(body) > maxJWKSBytes {
		return nil, fmt.Errorf("the answer exceeds the limit of %d KiB", maxJWKSBytes>>10)
	}
	return body, err
}

func (s *issuers) source(namespace, address string, granted grants.Grants) keySource {
	parsed, err := url.Parse(address)
	key := issuerKey{address, err == nil && granted.MayFetchKeys(namespace, parsed.Hostname())}
	return func(ctx context.Context, again bool) []jose.JSONWebKey {
		keys, done := s.look(key, again)
		if done != nil && (again || keys == nil) {
			select {
			case <-done:
				keys, _ = s.look(key, false)
			case <-ctx.Done():
			}
		}
		return keys
	}
}

// look returns the keys at hand, and starts a fetch if one is due. done is nil unless one runs.
func (s *issuers) look(key issuerKey, again bool) (keys []jose.JSONWebKey, done <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, ok := s.known.Get(key)
	if !ok {
		found = &issuer{}
		s.known.Add(key, found)
	}
	i := found.(*issuer)
	age := time.Since(i.fetched)
	if age > stale {
		i.keys = nil
	}
	if i.done == nil && (again || age > fresh) && time.Since(i.tried) >= pause {
		i.done, i.tried = make(chan struct{}), time.Now()
		go s.refresh(key, i)
	}
	if age > doubtful && !i.away {
		return nil, i.done
	}
	return i.keys, i.done
}

func (s *issuers) refresh(key issuerKey, i *issuer) {
	listed, err := s.list(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i.away = err != nil; {
	case i.away:
		s.log.Warn("cannot fetch a route's keys", "url", key.url, "error", err)
	case len(listed) > maxKeys:
		s.log.Warn("cannot take a route's new keys", "url", key.url, "error", "the answer "+errTooManyKeys.Error())
		i.keys, i.fetched = stillListed(i.keys, listed), time.Now()
	default:
		if len(listed) == 0 {
			s.log.Warn("a route's issuer lists no key that can be used, so every token is refused; check jwksURL", "url", key.url)
		}
		i.keys, i.fetched = listed, time.Now()
	}
	close(i.done)
	i.done = nil
}

// list returns the keys that an issuer has now. An error means that it has not said.
func (s *issuers) list(key issuerKey) ([]jose.JSONWebKey, error) {
	body, err := s.fetch(key.url, key.inner)
	if errors.Is(err, errGone) {
		return []jose.JSONWebKey{}, nil
	} else if err != nil {
		return nil, err
	}
	keys, isJWKS := listedKeys(body)
	if !isJWKS {
		return nil, fmt.Errorf("the answer %w", errNotJWKS)
	}
	return keys, nil
}

func stillListed(known, listed []jose.JSONWebKey) []jose.JSONWebKey {
	return slices.DeleteFunc(slices.Clone(known), func(key jose.JSONWebKey) bool {
		return !slices.ContainsFunc(listed, func(other jose.JSONWebKey) bool { return reflect.DeepEqual(key, other) })
	})
}
