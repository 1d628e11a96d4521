// Package gateway serves one instance's $GITFN_URL. It passes calls to the router
// in the function's name, so that the function holds no token and can pose as no other.
package gateway

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// Open serves on listener until stop is called. It closes listener, also if it fails. Each call
// carries the caller's version, so that a function of a commit that is not live yet reaches that
// commit's functions.
func Open(
	listener net.Listener, to protocol.Router, caller types.NamespacedName, version string,
	log *slog.Logger,
) (stop func(), err error) {
	router, err := url.Parse(to.URL)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	quiet := slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	proxy := &httputil.ReverseProxy{
		Transport:     to.Transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = wire.ExactURL(router, r.In)
			r.Out.Header.Del(protocol.ChannelHeader)
			r.Out.Header.Del(protocol.SequenceHeader)
			r.Out.Header.Del(protocol.ReleaseHeader)
			r.Out.Header.Del(protocol.ReferenceHeader)
			r.Out.Header.Set(protocol.CallerHeader, caller.String())
			r.Out.Header.Set(protocol.VersionHeader, version)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			wire.Fail(w, wire.Errorf(http.StatusBadGateway, "call the router: %v", err))
		},
	}
	serve := func(w http.ResponseWriter, r *http.Request) {
		// An answer can begin while the request's body still comes. What is left
		// of that must then be read before the connection's next request.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
		if r.ContentLength != 0 {
			_, _ = io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, 256<<10))
		}
	}
	server := &http.Server{ErrorLog: quiet, Handler: http.HandlerFunc(serve)}
	go func() { _ = server.Serve(listener) }() // It returns only once it is closed.
	return func() { _ = server.Close(); _ = listener.Close() }, nil
}
