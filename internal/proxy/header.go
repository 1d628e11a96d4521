package proxy

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Reserved reports whether a header is X-Fission-* or X-Gitfn-*, in any spelling.
func Reserved(name string) bool {
	return foldedPrefix(name, "x-fission-") || foldedPrefix(name, "x-gitfn-")
}

// passes reports whether a header goes on to the other side, given the
// Connection header of its message.
func passes(name string, connection []string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Upgrade":
		return false
	}
	return !Reserved(name) && !folded(name, "x-request-id") && !folded(name, "transfer-encoding") &&
		!httpguts.HeaderValuesContainsToken(connection, name)
}

// passesIn is passes for a request, of which the router writes more itself.
func passesIn(name string, connection []string) bool {
	// A CGI program would get Proxy as $HTTP_PROXY, and send its own calls there.
	for _, own := range [...]string{"content-length", "expect", "forwarded", "proxy", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"} {
		if folded(name, own) {
			return false
		}
	}
	return passes(name, connection)
}

// RequestHeader returns those of a caller's headers that its function may see.
func RequestHeader(r *http.Request) http.Header {
	header, connection := make(http.Header, len(r.Header)), r.Header["Connection"]
	for name, values := range r.Header {
		if passesIn(name, connection) {
			header[name] = values
		}
	}
	return header
}

// validTrailer is needed because net/http checks the names of headers only.
func validTrailer(name string) bool {
	return httpguts.ValidHeaderFieldName(name) && httpguts.ValidTrailerHeader(name)
}

func folded(name, lower string) bool { return len(name) == len(lower) && foldedPrefix(name, lower) }

// foldedPrefix compares as WSGI and CGI do, for which X_Gitfn_Version is X-Gitfn-Version.
func foldedPrefix(name, lower string) bool {
	if len(name) < len(lower) {
		return false
	}
	for i := range len(lower) {
		c := name[i]
		switch {
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		case (c < 'a' || c > 'z') && (c < '0' || c > '9'):
			c = '-'
		}
		if c != lower[i] {
			return false
		}
	}
	return true
}

// copyOut copies the headers of a function's response that the caller may see.
func copyOut(to, from http.Header) {
	connection := from["Connection"]
	for name, values := range from {
		if passes(name, connection) {
			to[name] = values
		}
	}
}

// isWebSocket reports whether a message switches to WebSocket. No other upgrade
// passes: inside h2c, a caller could send any header that it liked.
func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && strings.EqualFold(h.Get("Upgrade"), "websocket")
}

func appendField(head []byte, name, value string) []byte {
	head = append(append(head, name...), ": "...)
	return append(append(head, value...), "\r\n"...)
}
