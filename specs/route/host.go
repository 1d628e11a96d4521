package route

import (
	"net/netip"
	"net/url"
	"strings"
)

// Origin returns an origin as a browser sends it, and whether text is one. Its host
// can start with "*.".
func Origin(text string) (origin string, ok bool) {
	text = strings.ToLower(text)
	parsed, err := url.Parse(strings.Replace(text, "://*.", "://any.", 1))
	if err != nil || parsed.Scheme == "" ||
		strings.Replace(text, "://*.", "://any.", 1) != parsed.Scheme+"://"+parsed.Host ||
		strings.HasSuffix(text, ":") {
		return "", false
	}
	if _, err := netip.ParseAddr(parsed.Hostname()); err != nil && !hostName.MatchString(parsed.Hostname()) {
		return "", false
	}
	return strings.TrimSuffix(text, map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]), true
}

// HostName returns a request's host as routes compare it: in lower case, with no port or final dot.
func HostName(requestHost string) string { return splitHost(requestHost).name }
