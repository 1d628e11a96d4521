package harness

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/poll"
)

// Client reaches the URL of any Site.
var Client = &http.Client{Timeout: patience, Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 256, DisableCompression: true}}

// Answer is a whole HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Revision returns the commit that answered.
func (a Answer) Revision() string { return a.Header.Get(protocol.RevisionHeader) }

// Send sends a request. headers holds names and values in turn.
func Send(method, url, body string, headers ...string) (Answer, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := Client.Do(req)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	return Answer{resp.StatusCode, resp.Header, string(content)}, err
}

// Do sends a request to a path of the public listener, or to a URL.
func (s *Site) Do(method, path, body string, headers ...string) Answer {
	s.t.Helper()
	if strings.HasPrefix(path, "/") {
		path = s.URL + path
	}
	answer, err := Send(method, path, body, headers...)
	if err != nil {
		s.t.Fatal(err)
	}
	return answer
}

// Get is Do for GET.
func (s *Site) Get(path string, headers ...string) Answer {
	s.t.Helper()
	return s.Do(http.MethodGet, path, "", headers...)
}

// WantBody checks that a GET gives 200 and this body.
func (s *Site) WantBody(path, body string, headers ...string) Answer {
	s.t.Helper()
	answer := s.Get(path, headers...)
	if answer.Status != http.StatusOK || answer.Body != body {
		s.t.Fatalf("GET %s: %d %q, want 200 %q", path, answer.Status, answer.Body, body)
	}
	return answer
}

// AwaitBody returns once a GET gives this body.
func (s *Site) AwaitBody(path, body string) {
	s.t.Helper()
	poll.Until(s.t, "GET "+path+" gives "+strconv.Quote(body), func() bool { return s.Get(path).Body == body })
}

// Metric returns the sum of a metric's series that have each of the labels, written like `function="a"`.
func (s *Site) Metric(name string, labels ...string) (sum float64) {
	s.t.Helper()
	for line := range strings.Lines(s.metrics()) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			if err != nil {
				s.t.Fatal(err)
			}
			sum += value
		}
	}
	return sum
}
