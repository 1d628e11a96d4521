package router

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/router/internal/guard"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// statusLeft stands in the metrics for a caller that left before the answer, as in nginx.
const statusLeft = 499

const maxRequestID = 128

var (
	errLeft    = wire.Errorf(statusLeft, "the caller left")
	errNoRoute = wire.Errorf(http.StatusNotFound, "no route matches this host and path")
)

// origin says who sent a request, and so how far it is trusted.
type origin uint8

const (
	fromOutside  origin = iota // the public listener
	fromFunction               // $GITFN_URL
	fromPart                   // a trigger, or `gitfn invoke`
)

// request is a request with what the router has learnt about it.
type request struct {
	*http.Request
	w      http.ResponseWriter
	origin origin
	id     string
	start  time.Time
	// path and query are as they were sent. A query starts with its "?".
	path, query string

	// proxies is nil unless the request is from outside, and some are trusted.
	proxies  Proxies
	identity guard.Identity
	// trigger is set once a route has matched.
	trigger *v1.HTTPTrigger
	// function is the target's Key.
	function types.NamespacedName
	// tally is set if the answer bears on a canary, and inCanary if it is the canary's own.
	tally    *tally
	inCanary bool
	// instanceAt is start, or the end of the wait for a new instance.
	instanceAt time.Time
	// delivered says that the function may have run.
	delivered bool
	status    int
	// relayed counts the bytes of the function's body that were passed on.
	relayed int64
	trace   *requestTrace
}

func newRequest(w http.ResponseWriter, r *http.Request, origin origin) *request {
	req := &request{Request: r, w: w, origin: origin, id: requestID(r.Header), start: time.Now(), path: r.RequestURI}
	// r.URL would give them back escaped in its own way.
	if mark := strings.IndexByte(req.path, '?'); mark >= 0 {
		req.path, req.query = req.path[:mark], req.path[mark:]
	}
	if r.URL.IsAbs() && r.URL.Host != "" {
		_, rest, _ := strings.Cut(req.path, "://")
		_, rest, _ = strings.Cut(rest, "/")
		req.path = "/" + rest
	}
	w.Header()[protocol.RequestIDHeader] = []string{req.id}
	return req
}

// requestID keeps the caller's ID if it is safe to put in a log.
func requestID(header http.Header) string {
	odd := func(c rune) bool {
		return (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && !strings.ContainsRune("-_.:/+=@", c)
	}
	if ids := header[protocol.RequestIDHeader]; len(ids) == 1 && ids[0] != "" && len(ids[0]) <= maxRequestID && !strings.ContainsFunc(ids[0], odd) {
		return ids[0]
	}
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return hex.EncodeToString(id[:])
}

func (req *request) headerBytes() int {
	n := len(req.Method) + len(req.RequestURI) + len(req.Host) + len("  HTTP/1.1\r\nHost: \r\n\r\n")
	for name, values := range req.Header {
		for _, value := range values {
			n += len(name) + len(value) + len(": \r\n")
		}
	}
	return n
}

// stamp adds the router's own headers to the function's request and to the response.
func (req *request) stamp(call *proxy.Call, to live.Target, params []route.Param) {
	req.w.Header()[protocol.VersionHeader] = []string{to.Version}
	call.Set(protocol.VersionHeader, to.Version)
	if to.Revision != "" {
		req.w.Header()[protocol.RevisionHeader] = []string{to.Revision}
		call.Set(protocol.RevisionHeader, to.Revision)
	}
	call.Set(protocol.LimitHeader, strconv.Itoa(to.Limits.RequestsPerInstance))
	call.Set(protocol.RequestIDHeader, req.id)
	call.Set("X-Fission-Request-Id", req.id)
	call.Set("X-Fission-Function-Name", to.Name)
	call.Set("X-Fission-Function-Namespace", to.Namespace)
	if req.stampStored(call) {
		return
	}
	for _, param := range params {
		call.Set(http.CanonicalHeaderKey("X-Fission-Params-"+param.Name), param.Value)
	}
	req.stampForwarded(call)
	if req.identity.Subject != "" {
		call.Set(protocol.SubjectHeader, req.identity.Subject)
	}
	if req.identity.Claims != "" {
		call.Set(protocol.ClaimsHeader, req.identity.Claims)
	}

	switch req.origin {
	case fromFunction:
		call.Set(protocol.CallerHeader, req.Header.Get(protocol.CallerHeader))
	case fromPart:
		req.passTriggerHeaders(call)
	}
	call.Set("X-Fission-Full-Url", req.path+req.query)
}

// passTriggerHeaders lets through such headers as X-Fission-Timer-Name.
func (req *request) passTriggerHeaders(call *proxy.Call) {
	for name, values := range req.Header {
		switch name {
		case protocol.VersionHeader, protocol.RevisionHeader, protocol.LimitHeader, protocol.ChannelHeader, protocol.SequenceHeader,
			protocol.ReferenceHeader, protocol.ReleaseHeader,
			"X-Fission-Request-Id", "X-Fission-Function-Name", "X-Fission-Function-Namespace", "X-Fission-Full-Url":
		default:
			if proxy.Reserved(name) {
				for _, value := range values {
					call.Set(name, value)
				}
			}
		}
	}
}

// fail answers with one of the router's own errors.
func (req *request) fail(err error) {
	if req.status = wire.StatusOf(err); req.status == statusLeft {
		// Returning would say 200 to a caller that has only closed its sending side.
		panic(http.ErrAbortHandler)
	}
	header := req.w.Header()
	if req.origin != fromOutside && !req.delivered {
		header.Set(protocol.UndeliveredHeader, "true")
	}
	if req.status == http.StatusTooManyRequests && header["Retry-After"] == nil {
		header.Set("Retry-After", "1")
	}
	if req.ContentLength != 0 {
		// net/http reads on in the body before it answers, and would wait for ever.
		_ = http.NewResponseController(req.w).SetReadDeadline(time.Now().Add(proxy.Linger))
	}
	// With a length, the answer is complete even while the rest of a body is being read.
	body, _ := json.Marshal(&wire.Error{Status: req.status, Message: err.Error()})
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	req.w.WriteHeader(req.status)
	_, _ = req.w.Write(append(body, '\n'))
}

// size writes a limit as an operator would.
func size(bytes int64) string {
	switch {
	case bytes%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", bytes>>20)
	case bytes%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
