package domain

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/acme"
	"golang.org/x/crypto/acme/autocert"
)

// callerPause is how long after a failure callers cannot cause another try. Without
// it, a crawler would exhaust the CA's rate limit.
const callerPause = 15 * time.Minute

// certificate is one name's. It has a Manager to itself, because a Manager renews for ever
// and tells nobody of failures: this way, its calls to the CA can be stopped and read.
type certificate struct {
	server  *Server
	name    string
	manager *autocert.Manager
	// challenges is nil without an HTTP listener.
	challenges http.Handler
	transport  http.RoundTripper
	// lastProblem is the last error that the CA reported.
	lastProblem atomic.Value

	mu       sync.Mutex
	failure  error
	failedAt time.Time
}

func (s *Server) newCertificate(name string) *certificate {
	config := s.config
	c := &certificate{server: s, name: name, transport: &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: config.Roots, MinVersion: tls.VersionTLS12},
		IdleConnTimeout: 10 * time.Second,
	}}
	// Each CA has its own folder, or certificates from a staging CA would still be
	// served after a switch.
	folder := filepath.Join(config.Dir, strings.ReplaceAll(config.Directory.Host, ":", "_"))
	c.manager = &autocert.Manager{
		Prompt: autocert.AcceptTOS, Email: config.Email, Cache: store{autocert.DirCache(folder), c},
		Client: &acme.Client{
			DirectoryURL: config.Directory.String(),
			UserAgent:    "gitfn",
			HTTPClient:   &http.Client{Transport: c, Timeout: time.Minute},
		},
	}
	if config.HTTP != nil {
		c.challenges = c.manager.HTTPHandler(nil)
	}
	return c
}

// get waits for the CA if there is no certificate yet.
func (c *certificate) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	// Every caller gets the one ECDSA certificate, so none can have a second one made.
	ask := &tls.ClientHelloInfo{
		ServerName:      c.name,
		SupportedProtos: hello.SupportedProtos,
		CipherSuites:    []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256},
	}
	if len(ask.SupportedProtos) == 1 && ask.SupportedProtos[0] == acme.ALPNProto {
		return c.manager.GetCertificate(ask)
	}
	c.mu.Lock()
	failure, failedAt := c.failure, c.failedAt
	c.mu.Unlock()
	if time.Since(failedAt) < callerPause {
		return nil, failure
	}

	found, err := c.manager.GetCertificate(ask)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.server.expiry.WithLabelValues(c.name).Set(float64(found.Leaf.NotAfter.Unix()))
	} else if time.Since(c.failedAt) >= callerPause {
		c.failure, c.failedAt = err, time.Now()
		c.server.expiry.WithLabelValues(c.name).Set(0)
		c.server.config.Log.Warn(
			"cannot get a certificate; see that the name leads to this machine and that port 443 or 80 is open, then restart gitfn or wait half an hour",
			"name", c.name, "error", err)
	}
	return found, err
}

// RoundTrip calls the CA, and logs what it says of a failure.
func (c *certificate) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.server.certificate(c.name) == nil {
		return nil, errors.New("the name is no longer served")
	}
	log := c.server.config.Log
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		log.Warn("cannot reach the certificate authority", "name", c.name, "error", err)
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	type problem struct{ Type, Detail string }
	var answer struct {
		problem
		Challenges []struct{ Error problem }
	}
	_ = json.Unmarshal(body, &answer) // A certificate is not JSON.
	reported := answer.problem
	for _, challenge := range answer.Challenges {
		reported = cmp.Or(challenge.Error, reported)
	}
	// A stale nonce is tried again at once, and the clean-up reads each challenge a second time.
	if reported.Detail != "" && !strings.HasSuffix(reported.Type, ":badNonce") &&
		c.lastProblem.Swap(reported.Detail) != reported.Detail {
		log.Warn("the certificate authority refuses", "name", c.name, "cause", reported.Detail)
	}
	copied := *resp
	copied.Body = io.NopCloser(bytes.NewReader(body))
	return &copied, nil
}

// store is the Manager's cache. A write to it is the only sign that there is a new certificate.
type store struct {
	autocert.DirCache
	of *certificate
}

func (s store) Put(ctx context.Context, key string, data []byte) error {
	err, log := s.DirCache.Put(ctx, key, data), s.of.server.config.Log
	if err != nil {
		log.Warn("cannot store a certificate or its key", "name", s.of.name, "error", err)
	} else if pair, err := tls.X509KeyPair(data, data); err == nil && key == s.of.name {
		s.of.lastProblem.Store("")
		log.Info("got a certificate", "name", key, "until", pair.Leaf.NotAfter.Format(time.DateTime))
		s.of.server.expiry.WithLabelValues(key).Set(float64(pair.Leaf.NotAfter.Unix()))
	}
	return err
}
