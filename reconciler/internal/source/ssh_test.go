package source

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"gitfn.dev/gitfn/test/support/gitserver"
)

// sshUser serves a commit over SSH to a user with an empty home.
func sshUser(t *testing.T) (r served, hash string, home func(name string, content []byte) string) {
	r = serve(t, "ssh")
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Setenv("SSH_KNOWN_HOSTS", "")
	return r, r.CommitAndPush("first"), func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
		return path
	}
}

func TestSSHWithASecret(t *testing.T) {
	r, hash, _ := sshUser(t)
	address, err := url.Parse(r.config.URL)
	check(t, err)
	identity, hosts := r.server.Credentials["identity"], r.server.Credentials["known_hosts"]
	with := func(identity, hosts []byte, password string) *Source {
		r.config.Credentials = map[string][]byte{"identity": identity, "known_hosts": hosts, "password": []byte(password)}
		return open(t, r.config)
	}
	stranger, strangerPublic := gitserver.NewKey(t)

	wantError(t, with(stranger, hosts, ""), "credentials were refused")
	wantError(t, with(nil, hosts, ""), "no SSH credentials")
	wantError(t, with(ssh.MarshalAuthorizedKey(strangerPublic), hosts, ""), "give a private key")
	wantError(t, with(identity, nil, ""), "host key of 127.0.0.1 is unknown", "ssh-keyscan -p "+address.Port()+" 127.0.0.1 ")
	wantError(t, with(identity, []byte(knownhosts.Line([]string{address.Host}, strangerPublic)), ""), "host key of 127.0.0.1 has changed")
	wantError(t, with(identity, []byte("nonsense"), ""), "cannot read known_hosts", "line 1")

	key, err := ssh.ParseRawPrivateKey(identity)
	check(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte("phrase"))
	check(t, err)
	wantError(t, with(pem.EncodeToMemory(locked), hosts, ""), "passphrase")
	wantHead(t, with(pem.EncodeToMemory(locked), hosts, "phrase"), hash)
}

func TestSSHWithTheUsersFilesAndAnSCPLikeURL(t *testing.T) {
	r, hash, home := sshUser(t)
	home(".ssh/known_hosts", r.server.Credentials["known_hosts"])
	key := home(".ssh/id_ed25519", r.server.Credentials["identity"])
	r.config.Credentials = nil
	wantHead(t, open(t, r.config), hash)

	address, err := url.Parse(r.config.URL)
	check(t, err)
	home(".ssh/config", fmt.Appendf(nil, "Host localhost\n  HostName 127.0.0.1\n  Port %s\n  IdentityFile ~/.ssh/deploy\n", address.Port()))
	awkward := r.Bare + " it's $HOME!"
	check(t, errors.Join(os.Rename(key, filepath.Join(filepath.Dir(key), "deploy")), os.Rename(r.Bare, awkward)))
	r.config.URL = address.User.Username() + "@localhost:" + awkward
	wantHead(t, open(t, r.config), hash)
}

func TestSSHOnAClusterUsesNoneOfTheUsersFiles(t *testing.T) {
	r, hash, home := sshUser(t)
	home(".ssh/known_hosts", r.server.Credentials["known_hosts"])
	home(".ssh/id_ed25519", r.server.Credentials["identity"])
	r.config.OnlyCredentials = true
	wantHead(t, open(t, r.config), hash)
	for _, only := range []string{"identity", "known_hosts"} {
		r.config.Credentials = map[string][]byte{only: r.server.Credentials[only]}
		wantError(t, open(t, r.config), "needs a Secret with identity and known_hosts")
	}
}

func TestSSHWithTheUsersAgent(t *testing.T) {
	r, hash, home := sshUser(t)
	t.Setenv("SSH_KNOWN_HOSTS", home("elsewhere", r.server.Credentials["known_hosts"]))
	key, err := ssh.ParseRawPrivateKey(r.server.Credentials["identity"])
	check(t, err)
	keyring := agent.NewKeyring()
	check(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
	// A socket's path has to be short.
	t.Chdir(t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "agent")
	listener, err := net.Listen("unix", "agent")
	check(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_ = agent.ServeAgent(keyring, conn)
		}
	}()
	r.config.Credentials = nil
	wantHead(t, open(t, r.config), hash)
}
