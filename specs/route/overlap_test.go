package route_test

import (
	"testing"

	"gitfn.dev/gitfn/specs/route"
)

func TestOverlaps(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"GET /a", "GET /a"}: true, {"GET /a", "GET /b"}: false, {"GET /a", "POST /a"}: false,
		{"GET /a", "HEAD /a"}:  true,
		{"GET /a/*", "GET /a"}: true, {"GET /a/*", "GET /a/b/c"}: true,
		{"GET /a/*", "GET /ab"}: false, {"GET /*", "GET /"}: true,
		{"GET /a", "GET /a/b"}: false, {"GET /{x}", "GET /a"}: true, {"GET /{x}", "GET /"}: false,
		{"GET /{x}/b", "GET /a/{y}"}:  true,
		{"GET /{x:[0-9]+}", "GET /a"}: false, {"GET /{x:[0-9]+}", "GET /7"}: true,
		{"GET /{x:.*}", "GET /a/b"}: true,
	} {
		var routes [2]*route.Route
		for i, short := range pair {
			spec, err := route.ParseShort(short)
			if err == nil {
				routes[i], err = route.Parse(spec)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if routes[0].Overlaps(routes[1]) != want || routes[1].Overlaps(routes[0]) != want {
			t.Errorf("%q: want %v both ways", pair, want)
		}
	}
}
