package leader

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/internal/wire"
)

const (
	// forwardedHeader marks a request from another replica, and the answer with which
	// one that does not lead hands it back. So no request goes round in circles.
	forwardedHeader = "X-Gitfn-Forwarded"
	// leaderWait is how long a request waits for a leader. It covers the election after a crash.
	leaderWait = leaseDuration + 5*time.Second
)

// ServeHTTP passes a request to the leader, and waits for one if need be.
func (s *Seat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header[forwardedHeader] != nil {
		if leadership := s.current(); !leadership.own || !s.forward(w, r, leadership) {
			w.Header().Set(forwardedHeader, "back")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	for giveUp := time.After(leaderWait); ; {
		leadership := s.current()
		if leadership.address != "" && s.forward(w, r, leadership) {
			return
		}
		select {
		case <-leadership.ctx.Done():
		case <-time.After(100 * time.Millisecond):
		case <-r.Context().Done():
			return
		case <-giveUp:
			wire.Fail(w, wire.Errorf(http.StatusServiceUnavailable,
				"no replica of %s leads; see its log, and whether it reaches the API server",
				s.config.Lease))
			return
		}
	}
}

// forward reports false if the leader was not there, and the whole request can go to another.
func (s *Seat) forward(w http.ResponseWriter, r *http.Request, to *leadership) (answered bool) {
	// A stream from a leader that hangs must end when another takes over.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(to.ctx, cancel)()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	attempt := r.WithContext(ctx)
	attempt.Body = io.NopCloser(r.Body)
	wire.Relay(w, attempt, &httputil.ReverseProxy{
		Transport: to.transport,
		ErrorLog:  slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = wire.ExactURL(&url.URL{Scheme: "http", Host: to.address}, r)
			p.Out.Header.Del(forwardedHeader)
			p.Out.Header.Del("Expect")
			if !to.own {
				p.Out.Header.Set(forwardedHeader, "on")
				// The body stays here until the other replica has taken the request.
				p.Out.Header.Set("Expect", "100-continue")
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			if !to.own && resp.Header[forwardedHeader] != nil {
				connected.Store(false)
				return errors.New("the replica does not lead")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if connected.Load() {
				wire.Fail(w, wire.Errorf(http.StatusBadGateway,
					"the leader of %s gave no answer: %v; try again", s.config.Lease, err))
			}
		},
	})
	return connected.Load()
}
