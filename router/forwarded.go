package router

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Proxies are the addresses whose X-Forwarded-* headers are believed. A *Proxies is also a flag.
type Proxies []netip.Prefix

// Set adds addresses and networks, with commas between them.
func (p *Proxies) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		prefix, err := netip.ParsePrefix(item)
		if address, notOne := netip.ParseAddr(item); notOne == nil {
			prefix, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return fmt.Errorf("%.80q is not an address or a network; write one such as 127.0.0.1 or 10.0.0.0/8", item)
		} else if prefix.Bits() == 0 {
			return fmt.Errorf("%s would let every caller choose its own address; name the proxies' network", item)
		}
		*p = append(*p, prefix.Masked())
	}
	return nil
}

// Type names the flag's value.
func (p *Proxies) Type() string { return "CIDR" }

func (p *Proxies) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]netip.Prefix(*p)), "[]"), " ", ",")
}

func (p Proxies) has(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// parseAddress also accepts an address with a port, which some load balancers write.
func parseAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	address := withPort.Addr()
	if err != nil {
		address, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return address.Unmap().WithZone("")
}

// client returns the nearest sender that is not a trusted proxy. Each proxy appends to
// X-Forwarded-For, so entries further left come from that sender, and could be forged.
func (req *request) client() netip.Addr {
	client := parseAddress(req.RemoteAddr)
	if !req.proxies.has(client) {
		return client
	}
	for _, text := range slices.Backward(strings.Split(strings.Join(req.Header["X-Forwarded-For"], ","), ",")) {
		sender := parseAddress(strings.TrimSpace(text))
		if !sender.IsValid() {
			break
		}
		if client = sender; !req.proxies.has(client) {
			break
		}
	}
	return client
}

// clientAddress is empty for a connection in memory.
func (req *request) clientAddress() string {
	address, _, _ := net.SplitHostPort(req.RemoteAddr)
	if req.proxies != nil && address != "" {
		return req.client().String()
	}
	return address
}

// setForwarded sets X-Forwarded-*, which give the caller's address, host and scheme.
func (req *request) setForwarded(call headerSetter) {
	host, scheme := req.Host, "http"
	if req.TLS != nil {
		scheme = "https"
	}
	if req.proxies != nil && req.proxies.has(parseAddress(req.RemoteAddr)) {
		if said := req.lastOf("X-Forwarded-Host"); said != "" && httpguts.ValidHostHeader(said) {
			host = said
		}
		if said := strings.ToLower(req.lastOf("X-Forwarded-Proto")); said == "https" || said == "wss" {
			scheme = "https"
		} else if said == "http" || said == "ws" {
			scheme = "http"
		}
	}
	if address := req.clientAddress(); address != "" {
		call.Set("X-Forwarded-For", address)
	}
	call.Set("X-Forwarded-Host", host)
	call.Set("X-Forwarded-Proto", scheme)
}

// lastOf returns the last item of a header's list, which the nearest proxy has written.
func (req *request) lastOf(header string) string {
	all := strings.Join(req.Header[header], ",")
	return strings.TrimSpace(all[strings.LastIndexByte(all, ',')+1:])
}
