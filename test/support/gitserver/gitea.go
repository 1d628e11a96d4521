package gitserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// Gitea reaches no host but this one. It listens on a socket behind the Server, so that it can be stopped at no cost.
const giteaConfig = `WORK_PATH = %[1]s
[server]
PROTOCOL = http+unix
HTTP_ADDR = %[1]s/socket
ROOT_URL = %[2]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

const (
	giteaUser, giteaPassword = "team", "not-a-secret"
	giteaRepository          = "/repos/" + giteaUser + "/app"
)

// Gitea is a real forge with one private repository. Its Credentials hold Token.
type Gitea struct {
	*Server
	// Token may read and write the repository, and post commit statuses.
	Token string

	client *http.Client
}

// Gitea starts a forge with an empty repository, which becomes the work tree's origin in place of Bare.
func (r *Repo) Gitea() *Gitea {
	r.t.Helper()
	program := need.Tool(r.t, "gitea")
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "gitea")
	r.check(err)
	r.t.Cleanup(func() { _ = os.RemoveAll(dir) })

	g := &Gitea{Server: newServer(r.t)}
	root := &url.URL{Scheme: "http", Host: g.listener.Addr().String()}
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, "socket"))
	}}
	g.client = &http.Client{Transport: transport, Timeout: time.Minute}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(root) }, Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}
	front := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { wire.Relay(w, req, proxy) })}
	go func() { _ = front.Serve(g.listener) }()
	r.t.Cleanup(func() { _ = front.Close() })

	command := r.giteaCommand(program, dir, root.String())
	var said bytes.Buffer
	web := command("web")
	web.Stdout, web.Stderr = &said, &said
	r.check(web.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = web.Wait()
	}()
	r.t.Cleanup(func() {
		_ = syscall.Kill(-web.Process.Pid, syscall.SIGKILL)
		if <-exited; r.t.Failed() {
			r.t.Logf("gitea said:\n%s", &said)
		}
	})
	poll.Until(r.t, "gitea answers", func() bool {
		select {
		case <-exited:
			r.t.Fatal("gitea exited")
		default:
		}
		return g.try(http.MethodGet, "/version", nil, nil) == nil
	})
	create := command("admin", "user", "create", "--username", giteaUser, "--password", giteaPassword, "--email", "team@example.com", "--must-change-password=false")
	if output, err := create.CombinedOutput(); err != nil {
		r.t.Fatalf("create a user: %v\n%s", err, output)
	}

	g.Token = g.NewToken("first")
	g.call(http.MethodPost, "/user/repos", map[string]any{"name": "app", "private": true, "default_branch": "main"}, nil)
	address := root.JoinPath(giteaUser, "app.git")
	g.URL, g.Credentials["username"], g.Credentials["password"] = address.String(), []byte(giteaUser), []byte(g.Token)
	address.User = url.UserPassword(giteaUser, giteaPassword)
	r.Git("remote", "set-url", "origin", address.String())
	return g
}

// giteaCommand configures a Gitea in dir, and returns the way to run it.
func (r *Repo) giteaCommand(program, dir, root string) func(args ...string) *exec.Cmd {
	config := filepath.Join(dir, "app.ini")
	r.check(os.WriteFile(config, fmt.Appendf(nil, giteaConfig, dir, root), 0o600))
	attributes := &syscall.SysProcAttr{Setpgid: true}
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	if os.Geteuid() == 0 { // Gitea is not to be run as root.
		const nobody = 65534
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		r.check(os.Chown(dir, nobody, nobody))
		r.check(os.Chown(config, nobody, nobody))
	}
	return func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"--config", config, "--work-path", dir}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, env, attributes
		return cmd
	}
}

// URLWithToken is URL with the Credentials in it, as `gitfn up` takes them.
func (g *Gitea) URLWithToken() string {
	return "http://" + giteaUser + ":" + g.Token + "@" + g.URL[len("http://"):]
}

// NewToken returns another token like Token, which is named first.
func (g *Gitea) NewToken(name string) string {
	g.t.Helper()
	var made struct{ SHA1 string }
	g.call(http.MethodPost, "/users/"+giteaUser+"/tokens", map[string]any{"name": name, "scopes": []string{"write:repository"}}, &made)
	return made.SHA1
}

// RevokeToken ends the token of that name.
func (g *Gitea) RevokeToken(name string) {
	g.t.Helper()
	g.call(http.MethodDelete, "/users/"+giteaUser+"/tokens/"+name, nil, nil)
}

// AddWebhook has pushes and deleted branches sent to a URL on loopback, signed with secret.
func (g *Gitea) AddWebhook(url, secret string) {
	g.t.Helper()
	g.call(http.MethodPost, giteaRepository+"/hooks", map[string]any{
		"type": "gitea", "active": true, "events": []string{"push", "delete"},
		"config": map[string]string{"url": url, "content_type": "json", "secret": secret},
	}, nil)
}

// CommitStatus is one status that was posted for a commit.
type CommitStatus struct {
	ID                   int
	Context, Description string
	// State is pending, success, failure, error, warning or skipped.
	State string `json:"status"`
	URL   string `json:"target_url"`
}

// Statuses returns up to 50 that were posted for a commit, oldest first. It works while the Server is stopped.
func (g *Gitea) Statuses(commit string) (all []CommitStatus) {
	g.t.Helper()
	g.call(http.MethodGet, giteaRepository+"/statuses/"+commit+"?limit=50", nil, &all)
	slices.SortFunc(all, func(a, b CommitStatus) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Status returns the last that was posted for a commit in a context, or the zero CommitStatus.
func (g *Gitea) Status(commit, context string) (last CommitStatus) {
	g.t.Helper()
	for _, status := range g.Statuses(commit) {
		if status.Context == context {
			last = status
		}
	}
	return last
}

func (g *Gitea) call(method, path string, in, out any) {
	g.t.Helper()
	if err := g.try(method, path, in, out); err != nil {
		g.t.Fatalf("gitea: %s %s: %v", method, path, err)
	}
}

func (g *Gitea) try(method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequest(method, "http://gitea/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if path != "/version" { // There is no user yet.
		req.SetBasicAuth(giteaUser, giteaPassword)
	}
	resp, err := g.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", resp.Status, body)
	} else if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(body, out)
}
