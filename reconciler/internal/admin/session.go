package admin

import (
	"context"
	"crypto/rand"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/reconciler/internal/dashboard"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// A browser never holds a token. A link has a code, which is good once and buys a
// session. The page sends that as a header: a cookie would also go to the functions,
// which have the same host, and would come with other sites' requests.
const (
	// A session is session_EXPIRY_NAMESPACE_NAME_SIGNATURE. It is signed with the token that it
	// comes from, and ends with that. The Repository's name is empty for the admin token.
	sessionPrefix = "session_"
	// A POST to sessionPath signs in, and a DELETE signs out.
	sessionPath = "/api/dashboard/session"
	sessionLife = 12 * time.Hour
	codeLife    = 15 * time.Minute
	// maxCodes bounds the unused codes of one token.
	maxCodes    = 100
	filesPrefix = "/assets/"
)

// codes holds the codes that have not been used. It is safe for concurrent use.
type codes struct {
	mu   sync.Mutex
	open map[string]grant
}

// grant is what a code stands for.
type grant struct {
	token      string
	repository types.NamespacedName
	made       time.Time
}

// newCodes starts with the admin token's first code, unless that is empty.
func newCodes(first api.SignIn, token string) *codes {
	c := &codes{open: map[string]grant{first.Code: {token: token, made: time.Now()}}}
	delete(c.open, "")
	return c
}

func (c *codes) add(code string, g grant) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.open, func(_ string, other grant) bool { return time.Since(other.made) > codeLife })
	count := 0
	for _, other := range c.open {
		if other.repository == g.repository {
			count++
		}
	}
	if count >= maxCodes {
		return wire.Errorf(http.StatusTooManyRequests, "this token has %d unused links, which is the limit; use one, or wait %v", maxCodes, codeLife)
	}
	g.made = time.Now()
	c.open[code] = g
	return nil
}

func (c *codes) take(code string) (grant, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, ok := c.open[code]
	delete(c.open, code)
	return g, ok && time.Since(g.made) <= codeLife
}

func (s server) issueCode(r *http.Request, _ wire.None) (api.SignIn, error) {
	code, g := rand.Text(), grant{token: s.Token}
	if own := confinedTo(r); own != nil {
		g = grant{token: s.tokenOf(own), repository: types.NamespacedName{Namespace: own.Namespace, Name: own.Name}}
	}
	return api.SignIn{Code: code}, s.codes.add(code, g)
}

func (s server) redeemCode(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<10) // Anybody can send one.
	wire.Handle(func(_ *http.Request, in api.SignIn) (api.Token, error) {
		g, ok := s.codes.take(in.Code)
		if !ok {
			return api.Token{}, wire.Errorf(http.StatusUnauthorized, "this link has been used, or is older than %.0f minutes; `gitfn dashboard` makes a new one", codeLife.Minutes())
		}
		// The random part keeps two sessions apart, however coarse the clock.
		expiry := time.Now().Add(sessionLife - mathrand.N(time.Second)).UnixNano()
		return api.Token{Token: session{g.token, g.repository, expiry}.String()}, nil
	})(w, r)
}

// session is one sign-in.
type session struct {
	// token is the one that it comes from, and repository is that token's.
	token      string
	repository types.NamespacedName
	// expiry, in Unix nanoseconds, also tells it from the token's other sessions.
	expiry int64
}

// String returns what the browser holds.
func (s session) String() string {
	claims := sessionPrefix + strconv.FormatInt(s.expiry, 10) + "_" + s.repository.Namespace + "_" + s.repository.Name + "_"
	return claims + wire.Derive(s.token, claims)
}

// readSession reports false for a session that is forged, has expired, or has ended with its token.
func (s server) readSession(ctx context.Context, text string) (session, bool) {
	parts := append(strings.SplitN(text, "_", 5), "", "", "")
	expiry, _ := strconv.ParseInt(parts[1], 10, 64) // No signature fits what does not parse.
	in := session{s.Token, types.NamespacedName{Namespace: parts[2], Name: parts[3]}, expiry}
	if in.repository.Name != "" {
		repository := &v1.Repository{}
		_ = s.Cluster.Cache.Get(ctx, in.repository, repository) // An empty one has no token.
		in.token = s.tokenOf(repository)
	}
	return in, in.token != "" && time.Now().UnixNano() < expiry && wire.TokenMatches(text, in.String())
}

// admitSession checks a session, and has one of the handlers serve the request: the second if it is a Repository's.
func (s server) admitSession(w http.ResponseWriter, r *http.Request, text string, admin, confined http.Handler) {
	const ended = "the session has ended; `gitfn dashboard` makes a link for a new one"
	in, ok := s.readSession(r.Context(), text)
	if !ok {
		challenge(w, ended)
		return
	}
	ctx, cancel := context.WithDeadline(r.Context(), time.Unix(0, in.expiry))
	defer cancel()
	ctx, release, err := s.signOuts.admit(ctx, in)
	if err != nil {
		wire.Fail(w, wire.Errorf(http.StatusServiceUnavailable, "cannot check the session just now: %v; try again", err))
		return
	}
	defer release()
	switch r = r.WithContext(ctx); {
	case ctx.Err() != nil:
		challenge(w, ended)
	case r.Method == http.MethodDelete && r.URL.Path == sessionPath:
		if err := s.signOuts.end(ctx, in); err != nil {
			wire.Fail(w, wire.Errorf(http.StatusServiceUnavailable, "you are still signed in, as the sign-out could not be stored: %v; try again", err))
			return
		}
		w.WriteHeader(http.StatusNoContent)
	case in.repository.Name == "":
		admin.ServeHTTP(w, r)
	default:
		s.confine(w, r, in.token, confined)
	}
}

// filesPath is where the page's files are. A browser sends no header with a request for
// a module, so the path itself is the proof of a token. It is good for nothing else.
func (s server) filesPath() string {
	return filesPrefix + wire.Derive(s.Token, "dashboard files") + "/"
}

func (s server) isFile(path string) bool {
	prefix := s.filesPath()
	return len(path) > len(prefix) && wire.TokenMatches(path[:len(prefix)], prefix)
}

// viewer tells the page what it needs to start.
type viewer struct {
	Files    string `json:"files"`
	ReadOnly bool   `json:"readOnly"`
}

func (s server) viewer(r *http.Request, _ wire.None) (viewer, error) {
	return viewer{Files: "." + s.filesPath(), ReadOnly: confinedTo(r) != nil}, nil
}

func page(w http.ResponseWriter, _ *http.Request) { dashboard.ServePage(w, http.StatusOK) }
