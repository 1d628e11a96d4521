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
	// refreshAge is the age at which keys are fetched again in the background.
	refreshAge = 5 * time.Minute
	// Keys that are older than trustedAge, as after an idle time, may have been revoked. They
	// are used only while their issuer cannot be reached, and never beyond maxAge.
	trustedAge = 10 * time.Minute
	maxAge     = 24 * time.Hour
	// minFetchInterval limits the fetches, since any forged token can cause one.
	minFetchInterval = 10 * time.Second
	fetchTimeout     = 5 * time.Second
	maxJWKSBytes     = 256 << 10
	maxIssuers       = 1000
)

// issuers holds the keys from each JWKS URL.
type issuers struct {
	// fetch gets a URL. Unless allowPrivate is set, it does so only over HTTPS, and only from a
	// public address.
	fetch func(address string, allowPrivate bool) ([]byte, error)
	log   *slog.Logger

	mu    sync.Mutex
	known *lru.Cache
}

// issuerKey includes allowPrivate, so that keys which one namespace was granted to fetch from a
// private address are not served to another from the cache.
type issuerKey struct {
	url          string
	allowPrivate bool
}

type issuer struct {
	// keys is nil while they are not known, and empty if the issuer has none.
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	// unreachable says that the last fetch failed.
	unreachable bool
	// done is not nil during a fetch, and is closed after it.
	done chan struct{}
}

func newIssuers(ctx context.Context, log *slog.Logger) *issuers {
	// The address is checked as it is dialled, so that DNS cannot point the name elsewhere after
	// the check. This transport uses no proxy, which would hide the real address.
	public := &http.Transport{DialContext: (&net.Dialer{Control: refusePrivate}).DialContext, DisableKeepAlives: true}
	anywhere := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	fetch := func(address string, allowPrivate bool) ([]byte, error) {
		if allowPrivate {
			return download(ctx, anywhere, address)
		} else if !strings.HasPrefix(address, "https://") {
			return nil, errors.New("plain HTTP needs a grant of jwksHosts; use HTTPS, or ask the operator")
		}
		return download(ctx, public, address)
	}
	return &issuers{log: log, known: lru.New(maxIssuers), fetch: fetch}
}

func refusePrivate(_, address string, _ syscall.RawConn) error {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !grants.IsPublic(parsed.Addr()) {
		return errors.New("the address is not public; ask the operator for a grant of jwksHosts")
	}
	return nil
}

// errGone stands for a 404 or 410, which an issuer gives once a realm or user pool is deleted.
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
	if age > maxAge {
		i.keys = nil
	}
	if i.done == nil && (again || age > refreshAge) && time.Since(i.tried) >= minFetchInterval {
		i.done, i.tried = make(chan struct{}), time.Now()
		go s.refresh(key, i)
	}
	if age > trustedAge && !i.unreachable {
		return nil, i.done
	}
	return i.keys, i.done
}

func (s *issuers) refresh(key issuerKey, i *issuer) {
	listed, err := s.list(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i.unreachable = err != nil; {
	case i.unreachable:
		s.log.Warn("cannot fetch a route's keys", "url", key.url, "error", err)
	case len(listed) > maxKeys:
		s.log.Warn("cannot take a route's new keys", "url", key.url, "error", "the answer "+errTooManyKeys.Error())
		i.keys, i.fetched = stillListed(i.keys, listed), time.Now()
	default:
		if len(listed) == 0 {
			s.log.Warn("a route's issuer lists no key that can be used, so every token is refused; check jwksURL",
				"url", key.url)
		}
		i.keys, i.fetched = listed, time.Now()
	}
	close(i.done)
	i.done = nil
}

// list returns the keys that an issuer has now. After an error, those are unknown.
func (s *issuers) list(key issuerKey) ([]jose.JSONWebKey, error) {
	body, err := s.fetch(key.url, key.allowPrivate)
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

// stillListed returns those of the known keys that the issuer has not revoked.
func stillListed(known, listed []jose.JSONWebKey) []jose.JSONWebKey {
	return slices.DeleteFunc(slices.Clone(known), func(key jose.JSONWebKey) bool {
		return !slices.ContainsFunc(listed, func(other jose.JSONWebKey) bool { return reflect.DeepEqual(key, other) })
	})
}
