package faults

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

// liar stands between gitfn and a real git server.
type liar struct {
	url string
	lie atomic.Pointer[lie]
}

// lie answers in place of the server, which has said truth. It reports whether it did.
type lie func(w http.ResponseWriter, r *http.Request, truth []byte) bool

func newLiar(t *testing.T, repo *gitserver.Repo) *liar {
	l, upstream := &liar{}, repo.HTTP(gitserver.HTTPOptions{}).URL
	serve := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The server refuses half a request.
		truth, err := harness.Send(r.Method, upstream+r.RequestURI, string(body), "Content-Type", r.Header.Get("Content-Type"))
		if err != nil || truth.Status != http.StatusOK {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", truth.Header.Get("Content-Type"))
		if lie := l.lie.Load(); lie == nil || !(*lie)(w, r, []byte(truth.Body)) {
			fmt.Fprint(w, truth.Body)
		}
	}
	server := &httptest.Server{Listener: need.Listener(t), Config: &http.Server{Handler: http.HandlerFunc(serve), ErrorLog: log.New(io.Discard, "", 0)}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	l.url = server.URL
	return l
}

// holdFetch stops the next pack halfway, until release.
func (l *liar) holdFetch() (caught <-chan struct{}, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	l.lie.Store(new(lie(func(w http.ResponseWriter, r *http.Request, truth []byte) bool {
		if r.Method != http.MethodPost || l.lie.Swap(nil) == nil {
			return false
		}
		send(w, truth[:len(truth)/2])
		close(held)
		select {
		case <-released:
			send(w, truth[len(truth)/2:])
		case <-r.Context().Done():
		}
		return true
	})))
	return held, func() { close(released) }
}

func send(w http.ResponseWriter, content []byte) {
	_, _ = w.Write(content) // gitfn may have hung up.
	w.(http.Flusher).Flush()
}

// gitFaults returns the rounds in which the git server stalls or lies, from before a push until gitfn has met it.
func (r *run) gitFaults() []round {
	lying := func(name, method string, answer func(w http.ResponseWriter, truth []byte, healed <-chan struct{})) fault {
		return fault{"git " + name, func(*history.Fault) func() {
			var told atomic.Bool
			healed := make(chan struct{})
			r.git.lie.Store(new(lie(func(w http.ResponseWriter, req *http.Request, truth []byte) bool {
				if req.Method == method {
					told.Store(true)
					answer(w, truth, healed)
				}
				return req.Method == method
			})))
			return func() {
				defer close(healed)
				defer r.git.lie.Store(nil)
				r.require("gitfn asks the git server", told.Load)
				r.dwell()
			}
		}}
	}
	edit := func(name, method string, change func(truth []byte) []byte) fault {
		return lying(name, method, func(w http.ResponseWriter, truth []byte, _ <-chan struct{}) { send(w, change(truth)) })
	}
	stall := func(w http.ResponseWriter, truth []byte, healed <-chan struct{}) {
		send(w, truth[:len(truth)/2])
		<-healed
		panic(http.ErrAbortHandler)
	}
	const refs, pack = http.MethodGet, http.MethodPost
	place := r.random.Float64()
	return r.deal([]moment{r.beforePush()},
		lying("stalls in its refs", refs, stall),
		lying("stalls in a pack", pack, stall),
		edit("cuts a pack short", pack, func(truth []byte) []byte { return truth[:int(place*float64(len(truth)))] }),
		edit("damages a pack", pack, func(truth []byte) []byte {
			truth[int(place*float64(len(truth)))] ^= 0x55
			return truth
		}),
		edit("sends an empty pack", pack, func(truth []byte) []byte {
			empty := []byte("PACK\x00\x00\x00\x02\x00\x00\x00\x00")
			sum := sha1.Sum(empty)
			// Up to the first line of the band that has the pack.
			start := max(bytes.Index(truth, []byte("\x01PACK"))-4, 0)
			return fmt.Appendf(truth[:start], "%04x\x01%s%s0000", 5+len(empty)+len(sum), empty, sum[:])
		}),
		edit("hides its branch", refs, func(truth []byte) []byte {
			return bytes.ReplaceAll(withHead(truth, strings.Repeat("0", 40)), []byte("/main"), []byte("/gone"))
		}),
		edit("names a commit that it lacks", refs, func(truth []byte) []byte { return withHead(truth, strings.Repeat("5", 40)) }),
		lying("sends a login page", refs, func(w http.ResponseWriter, _ []byte, _ <-chan struct{}) {
			w.Header().Set("Content-Type", "text/html")
			send(w, []byte("<h1>Sign in</h1>"))
		}),
		fault{"git names an old head", r.staleReplica},
		fault{"the branch is reset", r.reset},
		fault{"a rollback", r.rollBack},
	)
}

// withHead gives the branch another commit, in a list of refs.
func withHead(refs []byte, hash string) []byte {
	end := bytes.Index(refs, []byte(" refs/heads/main"))
	return bytes.ReplaceAll(refs, refs[end-len(hash):end], []byte(hash))
}

// goingBack records a time in which routers may go back.
func (r *run) goingBack() (end func()) {
	var index int
	r.record(func(h *history.History) {
		index = len(h.Rollbacks)
		h.Rollbacks = append(h.Rollbacks, history.Rollback{Span: history.Span{Began: r.now(), Ended: 1 << 62}})
	})
	return func() { r.record(func(h *history.History) { h.Rollbacks[index].Ended = r.now() }) }
}

// nameOldHead has the git server name a good commit from before the live one, which it returns.
// It returns "" and tells no lie if there is none.
func (r *run) nameOldHead() (old string) {
	live := r.status().Live
	for _, commit := range r.commits[:slices.IndexFunc(r.commits, func(c history.Commit) bool { return c.Revision == live })] {
		if commit.Flaw == "" {
			old = commit.Revision
		}
	}
	r.git.lie.Store(new(lie(func(w http.ResponseWriter, req *http.Request, truth []byte) bool {
		lies := old != "" && req.Method == http.MethodGet
		if lies {
			send(w, withHead(truth, old))
		}
		return lies
	})))
	return old
}

// staleReplica catches up well within gitfn's patience, so no router may go back.
func (r *run) staleReplica(*history.Fault) (heal func()) {
	old := r.nameOldHead()
	return func() {
		defer r.git.lie.Store(nil)
		r.require("the old head has a verdict", func() bool {
			s := r.status()
			return old == "" || s.Latest == old && (s.State != v1.Pending || len(s.Problems) > 0)
		})
		r.callAll()
	}
}

// reset looks the same, but somebody waits for the old commit.
func (r *run) reset(*history.Fault) (heal func()) {
	old := r.nameOldHead()
	return func() {
		defer r.git.lie.Store(nil)
		if old == "" {
			return
		}
		r.require("gitfn sees the old head", func() bool { return r.status().Latest == old })
		end := r.goingBack()
		r.site.Wait(old)
		end()
		r.callAll()
	}
}

func (r *run) rollBack(*history.Fault) (heal func()) {
	if r.status().Live == r.commits[0].Revision {
		return func() {} // There is nothing to go back to.
	}
	end := r.goingBack()
	result := r.site.Run("rollback")
	if end(); result.Code != 0 && !strings.Contains(result.Output, "no earlier") {
		r.t.Fatalf("gitfn rollback: %s", result.Output)
	}
	return func() {
		r.callAll()
		r.site.Run("resume").Want(r.t, 0)
	}
}
