package sidecar_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	"gitfn.dev/gitfn/runtime/sidecar"
	"gitfn.dev/gitfn/runtime/storage"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/output"
	"gitfn.dev/gitfn/test/support/poll"
	"gitfn.dev/gitfn/test/support/storagetest"
)

const partsToken = "parts"

// programs holds the built fetcher and stand-in.
var programs string

func TestMain(m *testing.M) {
	if !need.SlowSuite("the sidecar's binary") {
		return
	}
	var err error
	if programs, err = os.MkdirTemp("", "programs"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", programs, "../../cmd/fetcher", "../../test/support/standin").CombinedOutput(); err != nil {
		panic(fmt.Sprint(err, string(output)))
	}
	m.Run()
}

type tree = map[string]string

// rig is a sidecar with its volumes, real storage, and a router that describes the request that it got.
type rig struct {
	t       testing.TB
	root    string
	storage protocol.Storage
	config  sidecar.Config
	spec    podapi.Config
	url     string
	control *wire.Client
	client  *http.Client
	// terminate is the sidecar's SIGTERM, and exited is closed when it has ended.
	terminate context.CancelFunc
	exited    <-chan struct{}

	// The runtime's container, if it is a process.
	process *exec.Cmd
	ended   <-chan struct{}
	log     output.Buffer
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func newRig(t testing.TB, runtime v1.Runtime) *rig {
	root, err := os.MkdirTemp("", "pod") // Short enough for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(root) })
	root, _ = filepath.EvalSymlinks(root)
	for _, volume := range []string{podapi.CodeDir, podapi.SecretsDir, podapi.ConfigsDir, podapi.RunDir, "tmp"} {
		if err := os.MkdirAll(filepath.Join(root, volume), 0o777); err != nil {
			t.Fatal(err)
		}
	}
	store := wire.Endpoint{Listener: listen(t), Token: partsToken}
	stored := inBackground(func() {
		_ = storage.Run(t.Context(), storage.Config{Dir: filepath.Join(root, "data"), Endpoint: store})
	})
	t.Cleanup(func() { <-stored })
	router := httptest.NewServer(wire.Endpoint{Token: partsToken}.AuthenticateScoped(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.RequestURI, " from ", r.Header.Get("Scope"))
		}),
		func(r *http.Request, scope wire.Scope) bool { r.Header.Set("Scope", scope.Caller); return true },
	))
	t.Cleanup(router.Close)

	p := &rig{t: t, root: root, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
	p.spec = podapi.Config{
		Runtime: runtime, ControlHash: podapi.Hash("control"), CallHash: podapi.Hash("call"),
		StorageURL: "http://" + store.Listener.Addr().String(), RouterURL: router.URL,
	}
	p.storage = protocol.Storage{Client: wire.Dial(p.spec.StorageURL, partsToken)}
	p.config = sidecar.Config{Root: root, Listener: listen(t), Gateway: listen(t), Linger: 50 * time.Millisecond}
	p.url = "http://" + p.config.Listener.Addr().String()
	p.control = wire.Dial(p.url, "control")
	return p
}

// startSidecar comes after the runtime's container, since the test's end waits for both.
func (p *rig) startSidecar() *rig {
	spec, _ := json.Marshal(p.spec)
	p.config.Pod = string(spec)
	ctx, terminate := context.WithCancel(p.t.Context())
	p.terminate = terminate
	p.exited = inBackground(func() {
		if err := sidecar.Run(ctx, p.config); err != nil {
			p.t.Error(err)
		}
	})
	p.t.Cleanup(func() { awaitClosed(p.t, "the sidecar's exit", p.exited) })
	return p
}

// startProcess starts the runtime's container, which is killed as the test ends.
func (p *rig) startProcess(env []string, program string, args ...string) {
	p.process = exec.CommandContext(p.t.Context(), filepath.Join(programs, program), args...)
	p.process.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + filepath.Join(p.root, "tmp")}, env...)
	p.process.Stdout, p.process.Stderr, p.process.WaitDelay = &p.log, &p.log, time.Second
	if err := p.process.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.ended = inBackground(func() { _ = p.process.Wait() })
	p.t.Cleanup(func() { <-p.ended })
}

func (p *rig) awaitReady() *rig {
	p.t.Helper()
	poll.Until(p.t, "the sidecar is ready", func() bool {
		return wire.Dial(p.url, "").Call(p.t.Context(), "GET", "/healthz", nil, nil) == nil
	}, p.log.String)
	return p
}

func (p *rig) zip(files tree) v1.Checksum {
	return storagetest.Put(p.t, p.storage, storagetest.Zip(p.t, files))
}

func (p *rig) literal(content string) v1.Artifact {
	return v1.Artifact{Code: v1.Code{Checksum: storagetest.Put(p.t, p.storage, []byte(content))}}
}

// load sends a load as poolmgr does.
func (p *rig) load(load podapi.Load) error {
	scope := wire.Scope{Caller: "shop/cart"}
	for _, sum := range load.Artifact.Checksums() {
		scope.Archives = append(scope.Archives, sum.Sum)
	}
	load.Namespace, load.Function, load.Version, load.Stamp = "shop", "cart", "cart-1", "stamp"
	load.Token = cmp.Or(load.Token, wire.Delegate(partsToken, scope))
	var loaded podapi.Loaded
	began := time.Now()
	err := p.control.Call(p.t.Context(), http.MethodPost, "/load", load, &loaded)
	if err == nil && (loaded.Fetch <= 0 || loaded.Fetch > time.Since(began)) {
		p.t.Errorf("the fetch is said to have taken %v", loaded.Fetch)
	}
	return err
}

func (p *rig) mustLoad(load podapi.Load) *rig {
	p.t.Helper()
	if err := p.load(load); err != nil {
		p.t.Fatalf("load: %v\n%s", err, &p.log)
	}
	return p
}

func (p *rig) state() (state podapi.State) {
	p.t.Helper()
	if err := p.control.Call(p.t.Context(), http.MethodGet, "/state", nil, &state); err != nil {
		p.t.Fatal(err)
	}
	return state
}

// open sends "METHOD /target" as a router does, with headers as names and values in turn.
func (p *rig) open(line string, body io.Reader, headers ...string) (*http.Response, error) {
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(p.t.Context(), method, p.url, body)
	if err != nil {
		return nil, err
	}
	if req.URL.Opaque = target; strings.HasPrefix(target, "//") {
		req.URL.Opaque, req.URL.Path = "", target
	}
	headers = append([]string{protocol.VersionHeader, "cart-1", wire.TokenHeader, "call"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return p.client.Transport.RoundTrip(req)
}

// ask returns "STATUS BODY", else "refused" or "cut". Its body keeps the client from repeating it.
func (p *rig) ask(line, body string, headers ...string) string {
	resp, err := p.open(line, io.MultiReader(strings.NewReader(body)), headers...)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "refused"
	} else if err != nil {
		return "cut"
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return "cut"
	}
	return fmt.Sprint(resp.StatusCode, " ", string(content))
}

func (p *rig) expect(want, line, body string, headers ...string) {
	p.t.Helper()
	if got := p.ask(line, body, headers...); got != want {
		p.t.Errorf("%s: got %.300q, want %.300q\n%s", line, got, want, &p.log)
	}
}

func (p *rig) refuses() bool {
	conn, err := net.Dial("tcp", p.config.Listener.Addr().String())
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (p *rig) awaitLog(text string) {
	p.t.Helper()
	poll.Until(p.t, fmt.Sprintf("the log has %q", text), func() bool {
		return strings.Contains(p.log.String(), text)
	}, p.log.String)
}

func (p *rig) expectGateway() {
	p.t.Helper()
	resp, err := http.Get("http://" + p.config.Gateway.Addr().String() + "/a%2Fb?c;d")
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, _ := io.ReadAll(resp.Body); string(got) != "/a%2Fb?c;d from shop/cart" {
		p.t.Errorf("through the gateway, the router says %q", got)
	}
}

func awaitClosed(t testing.TB, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(poll.Patience):
		t.Fatalf("waited in vain for %s", what)
	}
}

// expectBlocked shows that something does not happen, so it can only wait for a time.
func expectBlocked(t testing.TB, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
		t.Errorf("%s did not wait", what)
	case <-time.After(200 * time.Millisecond):
	}
}

// inBackground runs f, and closes the channel when it returns.
func inBackground(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// newLatch returns the name of a file that a function waits for, and what creates it.
func newLatch(t testing.TB) (file string, release func()) {
	file = filepath.Join(t.TempDir(), "latch")
	return file, func() {
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			t.Error(err)
		}
	}
}
