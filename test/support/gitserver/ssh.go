package gitserver

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"gitfn.dev/gitfn/test/support/need"
)

// The key opens git-shell and nothing else. HOME is replaced so that neither
// the login shell nor git reads the user's files.
const sshdConfig = `HostKey "%[1]s/ecdsa"
HostKey "%[1]s/ed25519"
AuthorizedKeysFile "%[1]s/authorized_keys"
SetEnv "HOME=%[1]s" GIT_CONFIG_NOSYSTEM=1
ForceCommand '%[2]s' shell -c "$SSH_ORIGINAL_COMMAND"
AuthenticationMethods publickey
DisableForwarding yes
PermitUserRC no
StrictModes no
UsePAM no
`

// SSH serves the repository with OpenSSH, to the current user with a new key.
// As is usual, the server has several host keys and known_hosts lists one.
func (r *Repo) SSH() *Server {
	r.t.Helper()
	sshd := need.Tool(r.t, "sshd")
	me, err := user.Current()
	r.check(err)
	if os.Geteuid() == 0 && runtime.GOOS == "linux" {
		// Root's sshd confines itself to this folder, which its service makes.
		r.check(os.MkdirAll("/run/sshd", 0o755))
	}

	identity, authorized := NewKey(r.t)
	hostKey, hostPublic := NewKey(r.t)
	second, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.check(err)
	dir := r.t.TempDir()
	for name, content := range map[string][]byte{
		"ecdsa":           encodeKey(r.t, second),
		"ed25519":         hostKey,
		"authorized_keys": ssh.MarshalAuthorizedKey(authorized),
		"config":          fmt.Appendf(nil, sshdConfig, dir, r.git),
	} {
		r.check(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}

	s := newServer(r.t)
	s.hostKey = filepath.Join(dir, "ed25519")
	address := s.listener.Addr().String()
	s.URL = (&url.URL{Scheme: "ssh", User: url.User(me.Username), Host: address, Path: r.Bare}).String()
	s.Credentials["identity"] = identity
	s.Credentials["known_hosts"] = []byte(knownhosts.Line([]string{address}, hostPublic) + "\n")
	s.inetd(sshd, "-i", "-e", "-f", filepath.Join(dir, "config"))
	return s
}

// ChangeHostKey gives an SSH server a new key, and returns its line for known_hosts.
func (s *Server) ChangeHostKey() string {
	s.t.Helper()
	key, public := NewKey(s.t)
	if err := errors.Join(os.WriteFile(s.hostKey+".new", key, 0o600), os.Rename(s.hostKey+".new", s.hostKey)); err != nil {
		s.t.Fatal(err)
	}
	return knownhosts.Line([]string{s.listener.Addr().String()}, public) + "\n"
}

// NewKey makes an SSH key, and returns the content of its file and its public half.
func NewKey(t testing.TB) ([]byte, ssh.PublicKey) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		t.Fatal(err)
	}
	return encodeKey(t, private), key
}

func encodeKey(t testing.TB, key crypto.PrivateKey) []byte {
	t.Helper()
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(block)
}
