// Package scrape serves /metrics. Their labels name every namespace, Repository and
// function, so a caller that could be anybody gets only the series without such labels.
package scrape

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"gitfn.dev/gitfn/internal/wire"
)

// certificates is the one metric with a label that this machine's users always get.
// A certificate's names are in public logs anyway.
const certificates = "gitfn_certificate_expiry_timestamp_seconds"

// Token returns the token that is good for /metrics and nothing else.
func Token(adminToken string) string { return wire.Derive(adminToken, "metrics") }

// Handler serves metrics.
type Handler struct {
	Metrics prometheus.Gatherer
	// Fingerprint is the wire.Fingerprint of the Token.
	Fingerprint string
	// Private says that only this machine's own users reach the listener, and need no token.
	Private bool
}

// IsLoopback reports whether only this machine can connect to a listener.
func IsLoopback(listener net.Listener) bool {
	address, ok := listener.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback()
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The API server's proxy, which `kubectl get --raw` uses, passes on no Authorization.
	token := r.Header.Get(wire.TokenHeader)
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = cmp.Or(token, bearer)
	}
	withhold := false
	switch {
	case h.Private && isDirect(r), h.accepts(token), h.accepts(Token(token)):
	case token != "":
		w.Header().Set("WWW-Authenticate", "Bearer")
		wire.Fail(w, wire.Errorf(http.StatusUnauthorized, "wrong token; `gitfn token --metrics` prints the right one"))
		return
	default:
		withhold = true
	}
	metrics := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return h.gather(withhold, isDirect(r)) })
	promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (h Handler) accepts(token string) bool {
	return wire.TokenMatches(wire.Fingerprint(token), h.Fingerprint)
}

// isDirect reports whether a request comes from this machine. One that a reverse proxy has
// passed on does not, nor one from a web page whose host name was made to point here.
func isDirect(r *http.Request) bool {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
		return false
	}
	for _, header := range []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip"} {
		if r.Header[header] != nil {
			return false
		}
	}
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	address, _ := netip.ParseAddr(host) // A name gives the zero address.
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// gather withholds every series that has a label, so that a new label is safe by default.
// It adds a gauge, so that a scrape which lacks its token does not go unnoticed.
func (h Handler) gather(withhold, isLocal bool) ([]*dto.MetricFamily, error) {
	families, err := h.Metrics.Gather()
	withheld := 0.0
	if withhold {
		withheld = 1
		families = slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			if isLocal && family.GetName() == certificates {
				return false
			}
			return slices.ContainsFunc(family.Metric, func(series *dto.Metric) bool { return len(series.Label) > 0 })
		})
	}
	return append(families, &dto.MetricFamily{
		Name: new("gitfn_metrics_withheld"), Type: dto.MetricType_GAUGE.Enum(),
		Help:   new("1 if series with labels are left out, since the scrape sent no token. `gitfn token --metrics` prints it."),
		Metric: []*dto.Metric{{Gauge: &dto.Gauge{Value: &withheld}}},
	}), err
}
