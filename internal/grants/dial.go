package grants

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Dialer connects to an address that a tenant has written, from gitfn's own namespace. It
// judges each IP address as it is dialled, so no redirect or answer of DNS gets round it.
// The zero value connects anywhere.
type Dialer struct {
	reach reach
	// granted holds the patterns of the hosts that it connects to wherever they are.
	granted []string
}

type reach int

const (
	anywhere reach = iota
	// networks leaves out what belongs to the pod, its node or its cloud.
	networks
	internet
)

// ServerDialer is for a namespace's git servers, their proxies, and its brokers. Those
// are often inside the cluster, and what they answer has to follow their protocol.
func (g Grants) ServerDialer(namespace string) Dialer { return g.dialer(namespace, networks) }

// DownloadDialer is for a Package's url. A function can read whatever
// comes of that, so without a grant it reaches only public addresses.
func (g Grants) DownloadDialer(namespace string) Dialer { return g.dialer(namespace, internet) }

func (g Grants) dialer(namespace string, reach reach) (d Dialer) {
	if g.IsAll() {
		return d
	}
	d.reach = reach
	for _, grant := range g {
		if matches(grant.Namespace, namespace) {
			d.granted = append(d.granted, grant.InnerHosts...)
		}
	}
	return d
}

// cloudServices are where clouds give a node its credentials, apart from link-local addresses.
var cloudServices = []netip.Prefix{
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("192.0.0.192/32"),     // Oracle
	netip.MustParsePrefix("fd00:ec2::/32"),      // Amazon
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google
}

// nat64 is how a cluster with only IPv6 reaches IPv4 addresses.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// check says why host, which has led to address, may not be connected to.
func (d Dialer) check(host string, address netip.Addr) error {
	if address = address.WithZone("").Unmap(); nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	isCloud := slices.ContainsFunc(cloudServices, func(p netip.Prefix) bool { return p.Contains(address) })
	host = strings.ToLower(host)
	switch {
	case d.reach == anywhere, anyMatches(d.granted, host):
		return nil
	case !address.IsGlobalUnicast() || isCloud:
		return fmt.Errorf("%s leads to gitfn's own pod, its node or its cloud; use another host, or ask the operator for a grant of innerHosts", host)
	case d.reach == internet && !IsPublic(address):
		return fmt.Errorf("%s is not a public address; use one that is, or ask the operator for a grant of innerHosts", host)
	}
	return nil
}

// DialContext is net.Dialer's.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 30 * time.Second}
	if d.reach != anywhere && !isOperatorsProxy(address) {
		host, _, _ := net.SplitHostPort(address) // The dial reports a malformed one.
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			parsed, _ := netip.ParseAddrPort(resolved) // The zero address is refused.
			return d.check(host, parsed.Addr())
		}
	}
	return dialer.DialContext(ctx, network, address)
}

// CheckName judges a host that a proxy is to connect to, by the addresses that it has
// here. One that has none passes, since in some networks only the proxy can look names up.
func (d Dialer) CheckName(ctx context.Context, host string) error {
	if d.reach == anywhere {
		return nil
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, address := range addresses {
		if err := d.check(host, address); err != nil {
			return err
		}
	}
	return nil
}

// Confine holds a transport to what the Dialer may reach, with a proxy and without.
func (d Dialer) Confine(transport *http.Transport) *http.Transport {
	if d.reach == anywhere {
		return transport
	}
	proxyFor := transport.Proxy
	transport.DialContext = d.DialContext
	transport.Proxy = func(r *http.Request) (via *url.URL, err error) {
		if proxyFor != nil {
			via, err = proxyFor(r)
		}
		// In these two cases, the dial checks nothing of the request's host.
		if err == nil && (via != nil || isOperatorsProxy(hostAndPort(r.URL))) {
			err = d.CheckName(r.Context(), r.URL.Hostname())
		}
		return via, err
	}
	return transport
}

// isOperatorsProxy reports whether the part's own variables name HOST:PORT as a proxy.
func isOperatorsProxy(address string) bool {
	return slices.ContainsFunc([]string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"}, func(name string) bool {
		proxy := cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name)))
		if proxy != "" && !strings.Contains(proxy, "://") {
			proxy = "http://" + proxy
		}
		parsed, err := url.Parse(proxy)
		return err == nil && parsed.Host != "" && hostAndPort(parsed) == address
	})
}

func hostAndPort(u *url.URL) string {
	ports := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), ports[u.Scheme]))
}
