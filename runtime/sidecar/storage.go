package sidecar

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// storage reaches the storage service. It looks up the address while the pod
// waits in its pool, since cluster DNS can take longer than the rest of a load.
type storage struct {
	url   string
	known atomic.Pointer[string]
}

func newStorage(ctx context.Context, address string) *storage {
	s := &storage{url: address}
	go func() {
		// After any failure here, the load finds the address itself.
		if parsed, err := url.Parse(address); err == nil {
			if ips, err := net.DefaultResolver.LookupHost(ctx, parsed.Hostname()); err == nil {
				s.known.Store(&ips[0])
			}
		}
	}()
	return s
}

func (s *storage) client(token string) protocol.Storage {
	transport := &http.Transport{DialContext: s.dial, DisableCompression: true, IdleConnTimeout: time.Second}
	withToken := wire.WithHeader(transport, wire.TokenHeader, token)
	return protocol.Storage{Client: &wire.Client{URL: s.url, Transport: withToken}}
}

// storageDialTimeout lets a cold start wait out a restart of the storage service.
const storageDialTimeout = 30 * time.Second

func (s *storage) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageDialTimeout)
	defer cancel()
	poll(ctx, func() bool {
		conn, err = s.dialOnce(ctx, network, address)
		return err == nil
	})
	return conn, err
}

func (s *storage) dialOnce(ctx context.Context, network, address string) (net.Conn, error) {
	if _, port, err := net.SplitHostPort(address); err == nil && s.known.Load() != nil {
		// If this fails, look the name up again: a Service that was recreated has a new address.
		known := net.JoinHostPort(*s.known.Load(), port)
		if conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, known); err == nil {
			return conn, nil
		}
	}
	return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
}
