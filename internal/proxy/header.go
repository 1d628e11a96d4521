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

// passes reports whether a header is forwarded. Hop-by-hop headers and gitfn's own are not.
// connection is the message's Connection header, which can name more hop-by-hop headers.
func passes(name string, connection []string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Te", "Trailer", "Upgrade",
		"Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization":
		return false
	}
	return !Reserved(name) && !folded(name, "x-request-id") && !folded(name, "transfer-encoding") &&
		!httpguts.HeaderValuesContainsToken(connection, name)
}

// passesIn is passes for a request. It also drops the headers that the router writes itself.
func passesIn(name string, connection []string) bool {
	for _, own := range [...]string{
		"content-length", "expect", "forwarded",
		"x-forwarded-for", "x-forwarded-host", "x-forwarded-proto",
		"proxy", // A CGI program would get it as $HTTP_PROXY, and send its own calls there.
	} {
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

// foldedPrefix ignores case, and treats all punctuation as "-". WSGI and CGI do the same, so to
// a function X_Gitfn_Version would be X-Gitfn-Version.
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

// isWebSocket reports whether a message switches to WebSocket. No other upgrade is forwarded,
// because inside h2c a caller could forge gitfn's own headers.
func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") &&
		strings.EqualFold(h.Get("Upgrade"), "websocket")
}

func appendField(head []byte, name, value string) []byte {
	head = append(append(head, name...), ": "...)
	return append(append(head, value...), "\r\n"...)
}
