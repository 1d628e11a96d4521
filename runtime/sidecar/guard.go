package sidecar

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	loadPath = regexp.MustCompile(`^/*(v2/+)?specialize($|[/.])`)
	escape   = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	// parameters are what Java's servers drop from a segment.
	parameters = regexp.MustCompile(`;[^/]*`)
)

// maxDecodings is how often a server is thought capable of decoding a path again.
const maxDecodings = 3

// mayLoad reports whether an image could take a decoded path for /specialize or
// /v2/specialize. Its web framework is unknown, so this allows for what any does:
// ignore case, decode again, clean the path or not, read "//" as the start of a
// host, and match a prefix or drop an extension.
func mayLoad(name string) bool {
	for i := 0; i < maxDecodings && strings.Contains(name, "%"); i++ {
		name = escape.ReplaceAllStringFunc(name, func(escaped string) string {
			plain, _ := url.PathUnescape(escaped) // The pattern matches only what is valid.
			return plain
		})
	}
	name = strings.Map(func(c rune) rune {
		switch {
		case c <= ' ':
			return -1
		case c == '\\':
			return '/'
		}
		return unicode.ToLower(unicode.ToUpper(c))
	}, name)
	if !strings.Contains(name, "specialize") {
		return false
	}
	readings := []string{name, parameters.ReplaceAllString(name, "")}
	for _, reading := range readings {
		if end := strings.IndexAny(reading, "?#"); end >= 0 {
			readings = append(readings, reading[:end])
		}
	}
	for _, reading := range readings {
		_, rest, _ := strings.Cut(strings.TrimLeft(reading, "/"), "/")
		if strings.HasPrefix(reading, "//") {
			readings = append(readings, "/"+rest)
		}
	}
	return slices.ContainsFunc(readings, func(reading string) bool {
		return loadPath.MatchString(reading) || loadPath.MatchString(path.Clean(reading)) ||
			loadPath.MatchString(resolve(reading))
	})
}

// resolve removes dot segments as a URL parser does, for which "//" holds an empty segment.
func resolve(name string) string { return new(url.URL).ResolveReference(&url.URL{Path: name}).Path }
