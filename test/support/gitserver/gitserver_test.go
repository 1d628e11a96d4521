package gitserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/need"
)

func TestGitItselfReadsFromEachServerUnlessItIsStopped(t *testing.T) {
	for name, serve := range map[string]func(*Repo) *Server{
		"http":   func(r *Repo) *Server { return r.HTTP(HTTPOptions{}) },
		"daemon": (*Repo).Daemon,
		"ssh":    func(r *Repo) *Server { need.Tool(r.t, "ssh"); return r.SSH() },
	} {
		t.Run(name, func(t *testing.T) {
			r := New(t)
			r.Write("a/b.txt", "b")
			hash := r.CommitAndPush("first")
			s := serve(r)
			dir := t.TempDir()
			for name, content := range s.Credentials {
				r.check(os.WriteFile(filepath.Join(dir, name), content, 0o600))
			}
			r.Git("config", "core.sshCommand", fmt.Sprintf("ssh -F none -o BatchMode=yes -i %[1]s/identity -o UserKnownHostsFile=%[1]s/known_hosts", dir))

			s.Stop()
			if r.Command(r.Work, "ls-remote", s.URL).Run() == nil {
				t.Error("a stopped server answered")
			}
			s.Start()
			if refs := r.Git("ls-remote", s.URL); !strings.Contains(refs, hash) || s.Sent() == 0 {
				t.Errorf("got %q in %d bytes, want %s", refs, s.Sent(), hash)
			}
		})
	}
}
