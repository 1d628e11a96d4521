package grants

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// This connects to nothing.
func TestWhichAddressesATenantCanName(t *testing.T) {
	granted := Grants{{Namespace: "shop", InnerHosts: []string{"*.shop.svc"}}}
	for text, want := range map[string]struct{ server, download bool }{
		"93.184.216.34": {true, true}, "2606:2800:220:1::1": {true, true}, "64:ff9b::5db8:d822": {true, true},
		"10.96.0.10": {server: true}, "100.64.3.4": {server: true}, "fd00:10:96::a": {server: true}, "64:ff9b::a00:1": {server: true},
		"127.0.0.1": {}, "::1": {}, "::ffff:127.0.0.1": {}, "0.0.0.0": {}, "::": {}, "fe80::1%eth0": {},
		"169.254.169.254": {}, "64:ff9b::a9fe:a9fe": {}, "fd00:ec2::254": {}, "fd00:ec2::254%eth0": {}, "100.100.100.200": {}, "168.63.129.16": {},
	} {
		address := netip.MustParseAddr(text)
		if err := granted.ServerDialer("bank").check("files.shop.svc", address); (err == nil) != want.server {
			t.Errorf("a server at %s: %v", text, err)
		}
		if err := granted.DownloadDialer("bank").check("files.shop.svc", address); (err == nil) != want.download {
			t.Errorf("a download from %s: %v", text, err)
		}
		for _, d := range []Dialer{granted.DownloadDialer("shop"), All().DownloadDialer("bank")} {
			if err := d.check("Files.shop.svc", address); err != nil {
				t.Errorf("%s, with a grant: %v", text, err)
			}
		}
	}
}

func TestNeitherRedirectNorProxyLeadsInside(t *testing.T) {
	var reached atomic.Int32
	inner := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer inner.Close()
	front := httptest.NewServer(http.RedirectHandler(inner.URL, http.StatusFound))
	defer front.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	proxyURL, _ := url.Parse(proxy.URL)
	byName := func(address string) string { return strings.Replace(address, "127.0.0.1", "localhost", 1) }
	dialer := Grants{{Namespace: "shop", InnerHosts: []string{"localhost"}}}.DownloadDialer("shop")

	for _, tc := range []struct {
		url     string
		via     *url.URL
		reaches bool
	}{
		{inner.URL, nil, false}, {byName(front.URL), nil, false}, {proxy.URL, nil, false}, {inner.URL, proxyURL, false},
		{byName(inner.URL), nil, true}, {byName(inner.URL), proxyURL, true},
	} {
		client := http.Client{Transport: dialer.Confine(&http.Transport{Proxy: http.ProxyURL(tc.via), DisableKeepAlives: true})}
		resp, err := client.Get(tc.url)
		if err == nil {
			resp.Body.Close()
		} else if !strings.Contains(err.Error(), "innerHosts") {
			t.Errorf("%+v: %v", tc, err)
		}
		if got := reached.Swap(0) > 0; got != tc.reaches {
			t.Errorf("%+v: reached: %v", tc, got)
		}
	}
}
