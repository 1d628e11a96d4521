package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestRequests(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags         []string
		body, headers int64
		waiting       int
	}{
		"default": {nil, 100 << 20, 64 << 10, 1000},
		"raised":  {[]string{"--max-body-size=150Mi", "--max-header-size=512Ki", "--max-waiting=1100"}, 150 << 20, 512 << 10, 1100},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			need.Tool(t, "node")
			need.Tool(t, "python3")
			repo, gate := gitserver.New(t), harness.NewGate(t)
			languages, specs := []string{"node", "python", "binary"}, ""
			if *costly {
				languages = append(languages, "go")
			}
			for _, language := range languages {
				file, code := harness.Handler(language, language, "taken")
				repo.Write(file, code)
				specs += harness.Environment(language, "poolSize: 0") + harness.Function(language, language, file)
			}
			repo.Write("count.sh", "wc -c")
			repo.Write("held.js", fmt.Sprintf("let opened; module.exports = async () => { await (opened ??= fetch(%q)); return {status: 200}; };", gate.URL))
			repo.Write("app.yaml", specs+harness.Function("count", "binary", "count.sh")+
				harness.Function("held", "node", "held.js", "maxInstances: 1", "requestsPerInstance: 1", "timeout: 10m"))
			up := serve(t, repo, c.flags...)
			tryHeaders(t, up, int(c.headers), languages)
			tryBodies(t, up, c.body)
			tryWaiting(t, up, c.waiting, gate)
		})
	}
}

func want(t *testing.T, what string, answer harness.Answer, status int, text string) {
	t.Helper()
	if answer.Status != status || !strings.Contains(answer.Body, text) {
		t.Errorf("%s: %d %.200q, want %d with %q", what, answer.Status, answer.Body, status, text)
	}
}

// post reads the answer while it still sends, since a refusal comes before the request's end.
func post(t *testing.T, up *harness.Up, path, headers string, body io.Reader) harness.Answer {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(up.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("POST "+path+" HTTP/1.1\r\nHost: h\r\n"+headers+"\r\n"), body))
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // A refusal can end in a reset.
	return harness.Answer{Status: response.StatusCode, Body: string(text)}
}

// repeated gives its text without end.
type repeated struct {
	text string
	at   int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

func tryHeaders(t *testing.T, up *harness.Up, limit int, languages []string) {
	send := func(path string, size, count int) harness.Answer {
		var headers strings.Builder
		for i := range count {
			fmt.Fprintf(&headers, "X-%04d: %s\r\n", i, strings.Repeat("x", size/count-10))
		}
		return post(t, up, path, headers.String(), http.NoBody)
	}
	// No runtime may have a lower limit of its own.
	for _, language := range languages {
		want(t, "many headers just under the limit, to "+language, send("/"+language, limit-100, 1000), http.StatusOK, "taken")
		if language == "binary" && limit > 128<<10 {
			continue // Linux has no longer variable.
		}
		want(t, "one header just under the limit, to "+language, send("/"+language, limit-100, 1), http.StatusOK, "taken")
		want(t, "a URL just under the limit, to "+language, send("/"+language+"?"+strings.Repeat("x", limit-100), 0, 0), http.StatusOK, "taken")
	}
	named := fmt.Sprintf("limit of %d KiB", limit>>10)
	want(t, "headers just over", send("/node", limit+1, 1), http.StatusRequestHeaderFieldsTooLarge, named)
	want(t, "headers of 1 MiB", send("/node", 1<<20, 1), http.StatusRequestHeaderFieldsTooLarge, named)
	want(t, "headers without end", post(t, up, "/node", "X: ", &repeated{text: strings.Repeat("x", 1<<15)}), http.StatusRequestHeaderFieldsTooLarge, "Too Large")
}

func tryBodies(t *testing.T, up *harness.Up, limit int64) {
	piece, named := strings.Repeat("x", 1<<15), fmt.Sprintf("limit of %d MiB", limit>>20)
	send := func(size int64) harness.Answer {
		return post(t, up, "/count", fmt.Sprintf("Content-Length: %d\r\n", size), io.LimitReader(&repeated{text: piece}, size))
	}
	want(t, "a body at the limit", send(limit), http.StatusOK, fmt.Sprint(limit))
	want(t, "a byte more", send(limit+1), http.StatusRequestEntityTooLarge, named)
	want(t, "a terabyte", send(1<<40), http.StatusRequestEntityTooLarge, named)
	want(t, "a body without end", post(t, up, "/count", "Transfer-Encoding: chunked\r\n", &repeated{text: "8000\r\n" + piece + "\r\n"}), http.StatusRequestEntityTooLarge, named)
}

func tryWaiting(t *testing.T, up *harness.Up, limit int, gate *harness.Gate) {
	over := 200
	if *costly {
		over = 5 * limit
	}
	answers := make(chan harness.Answer, 1+limit+over)
	send := func(n int) {
		for range n {
			go func() {
				answer, err := harness.Send(http.MethodGet, up.URL+"/held", "")
				if err != nil {
					answer.Body = err.Error()
				}
				answers <- answer
			}()
		}
	}
	send(1)
	poll.Until(t, "the one instance is busy", func() bool { return gate.Arrived() == 1 })
	send(limit)
	poll.Until(t, "all wait", func() bool { return up.Metric("gitfn_requests_waiting") == float64(limit) })
	send(over)
	for i := 0; i < over && !t.Failed(); i++ {
		answer := <-answers
		if want(t, "one too many", answer, http.StatusTooManyRequests, fmt.Sprintf("limit of %d requests", limit)); answer.Header.Get("Retry-After") == "" {
			t.Error("the refusal has no Retry-After")
		}
	}
	up.WantBody("/node", "taken")
	gate.Open()
	for i := 0; i <= limit && !t.Failed(); i++ {
		want(t, "one that waited", <-answers, http.StatusOK, "")
	}
}
