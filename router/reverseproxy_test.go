package router

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/proxy"
)

type bufferPool struct{ sync.Pool }

func (p *bufferPool) Get() []byte  { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.Pool.Put((*[32 << 10]byte)(b)) }

// reverseProxy serves a tuned httputil.ReverseProxy to an instance, and returns its address.
func reverseProxy(t testing.TB, to *instance) string {
	listener := listen(t, "tcp", "127.0.0.1:0")
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", "instance", r.In.URL.RawQuery
			r.Out.Trailer = r.In.Trailer
			r.SetXForwarded()
			// net/http closes the body when the answer starts.
			// If the Transport's last read comes later, it cuts the answer.
			if r.Out.Body != nil {
				body, _ := io.ReadAll(r.Out.Body) // A part would show as a difference.
				r.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
		},
		Transport: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				return net.Dial(to.Network, to.Address)
			},
			DisableCompression: true, MaxIdleConnsPerHost: 1000,
		},
		BufferPool: &bufferPool{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomBody(random *rand.Rand) []byte {
	body := make([]byte, pick(random, 0, 1, 2048, 4096, 16<<10, 16<<10+1, 32<<10, random.IntN(200_000)))
	_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(body)
	return body
}

func addRandomHeaders(random *rand.Rand, header http.Header) {
	for range random.IntN(6) {
		field := pick(random, [2]string{"Cookie", "a=1"}, [2]string{"Cookie", "b=2"},
			[2]string{"X-Empty", ""}, [2]string{"X_under", "é"},
			[2]string{"X-Hop", "1"}, [2]string{"Connection", "x-hop"},
			[2]string{"Keep-Alive", "timeout=5"}, [2]string{"Te", "trailers"},
			[2]string{"Proxy-Authorization", "x"}, [2]string{"Content-Encoding", "gzip"},
			[2]string{"X-Long", strings.Repeat("x", 5000)})
		header.Add(field[0], field[1])
	}
}

func randomRequest(seed uint64, address string) *http.Request {
	random := rand.New(rand.NewPCG(seed, 1))
	line := fmt.Sprintf("%s /%d%s%s", pick(random, "GET", "HEAD", "POST", "PUT"), seed,
		pick(random, "", "/", "//a/../b", "/a%2Fb%7e"), pick(random, "", "?", "?b=%zz;a&b"))
	var body io.Reader
	chunked := false
	if line[0] == 'P' {
		body = bytes.NewReader(randomBody(random))
		if chunked = random.IntN(2) == 0; chunked {
			body = io.MultiReader(body)
		}
	}
	req := build("http://"+address, line, body, "Host: shop.example")
	if addRandomHeaders(random, req.Header); chunked && random.IntN(2) == 0 {
		req.Trailer = http.Header{"Sum": {"7"}}
	}
	return req
}

// answerRandomly gives the same answer to the same target.
func answerRandomly(w http.ResponseWriter, r *http.Request) {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(r.RequestURI))), 2))
	body, framing := randomBody(random), pick(random, "length", "chunks", "close", "trailer", "late trailer")
	addRandomHeaders(random, w.Header())
	w.Header().Set("Content-Type", "text/x-random")
	switch framing {
	case "length":
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	case "close":
		w.Header().Set("Transfer-Encoding", "identity")
	case "trailer":
		w.Header().Set("Trailer", "Sum")
	}
	w.WriteHeader(pick(random, 200, 200, 201, 204, 304, 404, 500))
	for piece := range slices.Chunk(body, 1000+random.IntN(50_000)) {
		_, _ = w.Write(piece)
		_ = http.NewResponseController(w).Flush()
	}
	if strings.HasSuffix(framing, "trailer") {
		w.Header().Set(http.TrailerPrefix+"Sum", "8")
	}
}

func TestProxyAgreesWithReverseProxy(t *testing.T) {
	g := start(t, catchAll())
	requests := make(chan seen, 1)
	reference := reverseProxy(t, g.serve(func(w http.ResponseWriter, r *http.Request) {
		requests <- see(r)
		answerRandomly(w, r)
	}))
	type exchange struct {
		Request         seen
		Status          int
		Header, Trailer http.Header
		Body            []byte
	}
	through := func(address string, seed uint64) exchange {
		req := randomRequest(seed, address)
		a := read(g.client.Do(req))
		if a.err != nil {
			t.Fatalf("seed %d (through ReverseProxy: %t): %v", seed, address == reference, a.err)
		}
		e := exchange{receive(t, requests), a.status, a.header, a.trailer, []byte(a.body)}
		e.Request.Header = e.Request.Header.Clone()
		for _, header := range []http.Header{e.Request.Header, e.Header} {
			maps.DeleteFunc(header, func(name string, _ []string) bool {
				return proxy.Reserved(name) || name == "X-Request-Id" || name == "Date"
			})
		}
		// Either may give a length to a stream that had ended when it was read.
		if req.Method != http.MethodHead {
			e.Header.Del("Content-Length")
		}
		return e
	}
	for seed := range uint64(500) {
		if d := cmp.Diff(through(reference, seed), through(g.address, seed), cmp.Comparer(bytes.Equal)); d != "" {
			t.Fatalf("seed %d (-ReverseProxy +router):\n%s", seed, d)
		}
	}
}

// BenchmarkWarmPath includes the cost of the callers and the instance, on both sides alike.
func BenchmarkWarmPath(b *testing.B) {
	g := start(b, catchAll())
	reference := reverseProxy(b, g.serve(say("hello")))
	for _, side := range [][2]string{{"ReverseProxy", reference}, {"router", g.address}} {
		b.Run(side[0], func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				caller := dial(b, side[1])
				for pb.Next() {
					caller.write("GET /hello HTTP/1.1\r\nHost: x\r\n\r\n")
					if a := caller.answer(); a.body != "hello" {
						b.Errorf("got %+v", a)
						return
					}
				}
			})
		})
	}
}

func BenchmarkFlipOf5000Routes(b *testing.B) {
	var routes []string
	for n := range 5000 {
		routes = append(routes, fmt.Sprintf("f%d /api/f%d/{id}", n, n))
	}
	g, commit := start(b, nil), group("1", routes...)
	b.ReportAllocs()
	for b.Loop() {
		next := *commit
		g.flip(&next)
	}
}
