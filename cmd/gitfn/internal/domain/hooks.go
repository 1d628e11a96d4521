package domain

import (
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// hookTime bounds the upload of a webhook.
const hookTime = time.Minute

// Hooks returns what goes in front of the routes. On the server's own name, it passes
// the webhooks of Repositories that take them to the admin listener. Nothing else goes there.
func (s *Server) Hooks(repositories client.Reader, admin string) func(routes http.Handler) http.Handler {
	transport := &http.Transport{DisableKeepAlives: true}
	return func(routes http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			rest, isHook := strings.CutPrefix(r.URL.Path, "/hooks/")
			if !isHook || r.Method != http.MethodPost || route.HostName(r.Host) != s.config.Domains[0] {
				routes.ServeHTTP(w, r)
				return
			}
			var key types.NamespacedName
			var repository v1.Repository
			key.Namespace, key.Name, _ = strings.Cut(strings.TrimSuffix(rest, "/"), "/")
			if repositories.Get(r.Context(), key, &repository) != nil || repository.Spec.WebhookSecretRef == nil {
				routes.ServeHTTP(w, r)
				return
			}
			// It fails only without a connection.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(hookTime))
			// No part of the URL is the caller's.
			to := &url.URL{
				Scheme: "http",
				Host:   strings.TrimPrefix(admin, "http://"),
				Path:   "/hooks/" + repository.Namespace + "/" + repository.Name,
			}
			(&httputil.ReverseProxy{
				Transport: transport, ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
				Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL, r.Out.Host = to, "" },
			}).ServeHTTP(w, r)
		})
	}
}
