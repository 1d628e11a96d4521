package signature

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/need"
)

// verify checks a commit against a Secret's keys and values, some days from now. An empty want means that it passes.
func verify(t *testing.T, commit *source.Commit, days int, want string, pairs ...string) {
	t.Helper()
	signers, err := ReadSigners(secret(pairs...))
	got := fmt.Sprint(err)
	if err == nil {
		object, err := commit.Object()
		check(t, err)
		got = signers.Refusal(object, time.Now().AddDate(0, 0, days))
	}
	if !strings.Contains(got, want) || (got == "") != (want == "") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func secret(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return data
}

// altered returns the work tree's HEAD with some of its bytes replaced.
func altered(t *testing.T, r *gitserver.Repo, old, replacement string) *source.Commit {
	t.Helper()
	store := r.Command(r.Work, "hash-object", "-t", "commit", "-w", "--literally", "--stdin")
	store.Stdin = strings.NewReader(strings.Replace(r.Git("cat-file", "commit", "HEAD")+"\n", old, replacement, 1))
	hash, err := store.Output()
	check(t, err)
	commit, err := open(t, source.Config{URL: r.Work}).Fetch(t.Context(), string(bytes.TrimSpace(hash)))
	check(t, err)
	return commit
}

func asWindowsSaves(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

func TestCommitsSignedWithSSH(t *testing.T) {
	t.Parallel()
	r := gitserver.New(t)
	s := open(t, source.Config{URL: r.Work})
	r.Write("a", "one")
	unsigned := wantHead(t, s, r.Commit("gpgsig in a message"))
	other := r.SignWithSSH("ecdsa")
	byOther := wantHead(t, s, r.Commit("second"))
	key := r.SignWithSSH("ed25519")
	r.Write("a", "two")
	commit := wantHead(t, s, r.Commit("third\n\ngpgsig here too\n and here"))

	verify(t, commit, 0, "", "me.pub", key)
	verify(t, byOther, 0, "", "all", asWindowsSaves("# The team\n\n"+key+other))
	verify(t, unsigned, 0, "is not signed", "me.pub", key)
	verify(t, byOther, 0, "SSH key SHA256:", "me.pub", key)
	verify(t, altered(t, r, "third", "third"), 0, "", "me.pub", key)
	verify(t, altered(t, r, "third", "fourth"), 0, "does not match", "me.pub", key)
	verify(t, altered(t, r, "BEGIN SSH SIGNATURE", "BEGIN SIGNED MESSAGE"), 0, "cannot check", "me.pub", key)
	// The signature's own lines are not signed, so they must never pass for headers.
	smuggled := altered(t, r, "END SSH SIGNATURE-----\n", "END SSH SIGNATURE-----\n tree "+r.Git("rev-parse", "HEAD~^{tree}")+"\n")
	if got, err := fs.ReadFile(smuggled.Tree, "a"); err != nil || string(got) != "two" {
		t.Fatalf("a is %q, %v; want two", got, err)
	}

	soon := time.Now().AddDate(0, 0, 5).Format("20060102")
	for _, c := range []struct {
		before string
		days   int
		want   string
	}{
		{"me@example.com,*@example.org", 0, ""},
		{`"A Name" namespaces="file,g*"`, 0, ""},
		{`me namespaces="file"`, 0, "not listed for signing"},
		{`me namespaces="*,!git"`, 0, "not listed for signing"},
		{"me cert-authority", 0, "not listed for signing"},
		{`me namespaces="git",valid-before="` + soon + `"`, 0, ""},
		{`me valid-before="` + soon + `1200Z"`, 9, "has expired"},
		{`me valid-after="` + soon + `"`, 0, "not valid yet"},
		{`me valid-after="` + soon + `"`, 9, ""},
		{`me valid-before="soon"`, 0, "allowed_signers: line 1: a time is malformed"},
		{"@revoked *", 0, "is revoked"},
	} {
		verify(t, commit, c.days, c.want, "allowed_signers", c.before+" "+key)
	}
	verify(t, commit, 0, "is revoked", "me.pub", key, "revoked_keys", key)
	verify(t, commit, 0, "notes: line 2: this is no public key", "me.pub", key, "notes", "\nwords")
	private, _ := gitserver.NewKey(t)
	verify(t, commit, 0, "private key", "me", string(private))
	verify(t, commit, 0, "holds no key", "me", "# none\n")

	edits := open(t, source.Config{URL: r.Work, Worktree: true, CacheDir: t.TempDir()})
	verify(t, head(t, edits), 0, "", "me.pub", key)
	r.Write("a", "three")
	verify(t, head(t, edits), 0, "uncommitted", "me.pub", key)
}

func TestCommitsSignedWithOpenPGP(t *testing.T) {
	t.Parallel()
	program, r := need.Tool(t, "gpg"), gitserver.New(t)
	// The agent's socket is in it, so its path must be short.
	home, err := os.MkdirTemp("", "gpg")
	check(t, err)
	t.Cleanup(func() {
		_ = exec.Command("gpgconf", "--homedir", home, "--kill", "gpg-agent").Run()
		_ = os.RemoveAll(home)
	})
	gpg := func(input string, args ...string) string {
		t.Helper()
		cmd := exec.Command(program, append([]string{"--homedir", home, "--batch", "--pinentry-mode=loopback", "--passphrase="}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.Output()
		check(t, err)
		return string(out)
	}
	s := open(t, source.Config{URL: r.Work})
	sign := func(key string) *source.Commit {
		cmd := r.Command(r.Work, "commit", "--allow-empty", "--message=signed", "--gpg-sign="+key)
		cmd.Env = append(cmd.Env, "GNUPGHOME="+home)
		check(t, cmd.Run())
		return head(t, s)
	}
	newKey := func(name, algorithm, use string) string {
		gpg("", "--quick-generate-key", name, algorithm, use, "5d")
		return regexp.MustCompile(`fpr:+(\w+)`).FindStringSubmatch(gpg("", "--with-colons", "--list-keys", name))[1]
	}
	first, second := newKey("first@example.com", "rsa2048", "sign"), newKey("second@example.com", "ed25519", "cert")
	gpg("", "--quick-add-key", second, "ed25519", "sign", "2d")
	export := func(keys ...string) string { return gpg("", append([]string{"--armor", "--export"}, keys...)...) }
	key, bySubkey, commit := export(first), sign(second), sign(first)

	verify(t, commit, 0, "", "first.asc", key)
	verify(t, commit, 0, "", "ring.gpg", gpg("", "--export"))
	verify(t, bySubkey, 0, "", "ring.asc", export())
	verify(t, bySubkey, 0, "", "joined", asWindowsSaves(key+r.SignWithSSH("ed25519")+export(second)))
	verify(t, commit, 0, first[24:]+", which is not listed", "second.asc", export(second))
	verify(t, altered(t, r, "signed", "changed"), 0, "does not match", "first.asc", key)
	verify(t, commit, 0, "cannot read the OpenPGP keys", "cut.asc", key[:200]+key[len(key)-100:])
	verify(t, commit, 0, "line 1", "cut.asc", key[:200])
	for _, form := range []string{"--armor", "--no-armor"} {
		verify(t, commit, 0, "only SSH keys are revoked by a list", "revoked", gpg("", form, "--export"))
		verify(t, commit, 0, "private key", "me", gpg("", form, "--export-secret-keys", first))
	}

	verify(t, bySubkey, 3, "has expired", "ring.asc", export())
	verify(t, commit, 9, "has expired", "first.asc", key)
	gpg("", "--quick-set-expire", first, "1y")
	verify(t, commit, 9, "", "first.asc", key, "renewed.asc", export(first))

	revocation, err := os.ReadFile(filepath.Join(home, "openpgp-revocs.d", first+".rev"))
	check(t, err)
	gpg(strings.Replace(string(revocation), ":-----BEGIN", "-----BEGIN", 1), "--import")
	verify(t, commit, 0, "is revoked", "first.asc", key, "later.asc", export(first))
}

func open(t *testing.T, config source.Config) *source.Source {
	s := source.New(config)
	t.Cleanup(s.Close)
	return s
}

func head(t *testing.T, s *source.Source) *source.Commit {
	t.Helper()
	commit, err := s.Head(t.Context())
	check(t, err)
	return commit
}

func wantHead(t *testing.T, s *source.Source, revision string) *source.Commit {
	t.Helper()
	commit := head(t, s)
	if commit.Revision != revision {
		t.Fatalf("head is %s, want %s", commit.Revision, revision)
	}
	return commit
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
