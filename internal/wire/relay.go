package wire

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// Relay serves a request through a reverse proxy. Both bodies stream at the same time, and no
// Content-Type is guessed. If the upstream gives no answer, the rest of the body is left unread.
func Relay(w http.ResponseWriter, r *http.Request, proxy *httputil.ReverseProxy) {
	streaming, answered := *proxy, false
	streaming.FlushInterval = -1
	streaming.ModifyResponse = func(resp *http.Response) error {
		if proxy.ModifyResponse != nil {
			if err := proxy.ModifyResponse(resp); err != nil {
				return err
			}
		}
		answered, w.Header()["Content-Type"] = true, nil
		_ = http.NewResponseController(w).EnableFullDuplex()
		return nil
	}
	streaming.ServeHTTP(w, r)
	// What is left of the body must be read before the connection's next request.
	if answered && r.ContentLength != 0 {
		_, _ = io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, 256<<10))
	}
}

// ExactURL returns a request's URL at another server. It keeps the path and the
// query as they were sent, which url.URL would encode anew.
func ExactURL(server *url.URL, r *http.Request) *url.URL {
	exact := *r.URL
	exact.Scheme, exact.Host, exact.User = server.Scheme, server.Host, nil
	// An opaque path that begins with "//" would be sent as a host.
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		exact.Opaque = path
	}
	return &exact
}
