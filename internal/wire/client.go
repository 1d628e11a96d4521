// Package wire carries the small HTTP protocols between gitfn's parts: a token
// for each caller, JSON bodies, and one shape of error.
//
// The same clients and handlers run over TCP and, within one process, over
// in-memory connections. A Client is safe for concurrent use.
package wire

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// TokenHeader carries a part's token. It is not Authorization, which belongs to
// the requests that pass through to functions.
const TokenHeader = "X-Gitfn-Token"

// maxMessage bounds a JSON request, and the text of an error.
const maxMessage = 16 << 20

// Client calls one part.
type Client struct {
	// URL has no trailing slash.
	URL string
	// Transport adds the credentials to each request.
	Transport http.RoundTripper
}

// InMemory returns an Endpoint that no other process can reach, and a Client with full rights.
func InMemory() (Endpoint, *Client) {
	listener := newPipeListener()
	endpoint := Endpoint{Listener: listener, Token: rand.Text()}
	return endpoint, listener.client(endpoint.Token)
}

// As returns a Client with the rights of one caller. The Endpoint must come from InMemory.
func (e Endpoint) As(caller string) *Client {
	return e.Listener.(*pipeListener).client(CallerToken(e.Token, caller))
}

// Pipe returns a listener in memory, and a transport that takes every request to it.
func Pipe() (net.Listener, *http.Transport) {
	listener := newPipeListener()
	return listener, newTransport(listener.dial)
}

// TCP returns a transport to parts in other pods.
func TCP() *http.Transport {
	// Without keep-alive probes, a stream would never notice that its peer's node has gone.
	return newTransport((&net.Dialer{
		Timeout:         3 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
	}).DialContext)
}

func newTransport(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext: dial, DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute,
	}
}

// WithHeader returns a transport that sets one header on every request.
func WithHeader(next http.RoundTripper, name, value string) http.RoundTripper {
	return headerTransport{next, name, value}
}

type headerTransport struct {
	next        http.RoundTripper
	name, value string
}

func (t headerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set(t.name, t.value)
	return t.next.RoundTrip(req)
}

// Do sends a request. An answer of 400 or above comes back as an *Error.
func (c *Client) Do(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, body)
	if err != nil {
		return nil, err
	}
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, req.URL.Path, err)
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	defer resp.Body.Close()
	failure := &Error{Status: resp.StatusCode}
	if json.NewDecoder(io.LimitReader(resp.Body, maxMessage)).Decode(failure) != nil || failure.Message == "" {
		failure.Message = fmt.Sprintf("%s %s: %s", method, req.URL.Path, resp.Status)
	}
	return nil, failure
}

// Call sends in as JSON and decodes the answer into out. Either can be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(encoded)
	}
	resp, err := c.Do(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if out != nil {
		if err := json.NewDecoder(resp.Body).Decode(out); err != nil {
			return fmt.Errorf("%s %s: read answer: %w", method, path, err)
		}
	}
	// Reading to the end lets the connection be used again.
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// Dial returns the Client of a part that listens on TCP.
func Dial(url, token string) *Client {
	return &Client{URL: url, Transport: WithHeader(TCP(), TokenHeader, token)}
}

// Open returns the body of a GET.
func (c *Client) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := c.Do(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Stream calls apply with each JSON value in the body of a GET. Its error is io.EOF at a clean end.
func Stream[T any](ctx context.Context, c *Client, path string, apply func(T)) error {
	body, err := c.Open(ctx, path)
	if err != nil {
		return err
	}
	defer body.Close()
	for values := json.NewDecoder(body); ; {
		var value T
		if err := values.Decode(&value); err != nil {
			return err
		}
		apply(value)
	}
}
