package gitserver

import (
	"os"
	"os/exec"
	"path/filepath"

	"gitfn.dev/gitfn/test/support/need"
)

// SignWithSSH has git sign the commits from now on with a new key, and returns the line of its .pub file.
func (r *Repo) SignWithSSH(keyType string) string {
	r.t.Helper()
	key := filepath.Join(r.t.TempDir(), "key")
	r.check(exec.Command(need.Tool(r.t, "ssh-keygen"), "-q", "-t", keyType, "-N", "", "-C", "test@example.com", "-f", key).Run())
	r.Git("config", "gpg.format", "ssh")
	r.Git("config", "user.signingKey", key)
	r.Git("config", "commit.gpgSign", "true")
	public, err := os.ReadFile(key + ".pub")
	r.check(err)
	return string(public)
}
