package router

import (
	"crypto/rand"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
)

// loopHeader lists the proxies that a request has passed, as in RFC 8586. Via
// would do too, but makes some servers answer differently.
const loopHeader = "Cdn-Loop"

// fallback is the server that gets the public requests that match no route. Requests reach it
// with as few changes as possible, since it was there before gitfn was put in front of it.
type fallback struct {
	url       *url.URL
	transport *http.Transport
	// mark stands for this router in loopHeader.
	mark string
	log  *slog.Logger
}

func newFallback(to *url.URL, log *slog.Logger) *fallback {
	return &fallback{url: to, mark: "gitfn-" + rand.Text(), log: log, transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		// This is shorter than any server's idle timeout, so that a request is never written to
		// a connection that is just being closed.
		IdleConnTimeout: time.Second,
	}}
}

func (f *fallback) serve(req *request) {
	isOwn := func(passed string) bool { return strings.Contains(passed, f.mark) }
	if slices.ContainsFunc(req.Header[loopHeader], isOwn) {
		req.fail(wire.Errorf(http.StatusLoopDetected, "the fallback leads back to this router"))
		return
	}
	header := req.w.Header()
	delete(header, protocol.RequestIDHeader)
	wire.Relay(req.w, req.Request, &httputil.ReverseProxy{
		Transport: f.transport,
		ErrorLog:  slog.NewLogLogger(f.log.Handler(), slog.LevelDebug),
		Rewrite:   func(r *httputil.ProxyRequest) { f.rewrite(r, req) },
		ModifyResponse: func(resp *http.Response) error {
			req.status = resp.StatusCode
			maps.DeleteFunc(resp.Header, func(name string, _ []string) bool {
				return strings.HasPrefix(name, "X-Gitfn-")
			})
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if req.Context().Err() != nil {
				req.fail(errLeft)
			}
			f.log.Warn("the fallback gave no answer", "request", req.id, "error", err)
			header.Set(protocol.RequestIDHeader, req.id)
			req.fail(wire.Errorf(http.StatusBadGateway, "no route matches, and the fallback gave no answer"))
		},
	})
}

func (f *fallback) rewrite(r *httputil.ProxyRequest, req *request) {
	r.Out.URL = wire.ExactURL(f.url, req.Request)
	header := r.Out.Header
	maps.DeleteFunc(header, func(name string, _ []string) bool { return proxy.Reserved(name) })
	// Only WebSocket may be upgraded to. Inside h2c, a caller could still send reserved headers.
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		header.Del("Upgrade")
		header.Del("Connection")
	}
	// Pass these on unchanged. The fallback got them from the load balancer before gitfn was
	// there, and decides for itself whether to trust them.
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := req.Header[name]; values != nil {
			header[name] = values
		}
	}
	if address, _, err := net.SplitHostPort(req.RemoteAddr); err == nil {
		header.Set("X-Forwarded-For", strings.Join(append(slices.Clone(header["X-Forwarded-For"]), address), ", "))
	}
	if req.TLS != nil {
		header.Set("X-Forwarded-Proto", "https")
	}
	header.Add(loopHeader, f.mark)
}
