package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestAgeKeysComeFromWhereSOPSLooks(t *testing.T) {
	dir := t.TempDir()
	usual, named := filepath.Join(dir, "sops", "age", "keys.txt"), filepath.Join(dir, "named")
	if err := os.MkdirAll(filepath.Dir(usual), 0o700); err != nil {
		t.Fatal(err)
	}
	for path, content := range map[string]string{usual: "\ufeff# mine\r\nUSUAL\r\n", named: "NAMED"} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ config, key, file, want string }{
		{t.TempDir(), "", "", ""},
		{dir, "", "", "# mine\nUSUAL\n"},
		{dir, "KEY", "", "KEY\n"},
		{dir, "KEY", named, "KEY\nNAMED\n"},
	} {
		t.Setenv("XDG_CONFIG_HOME", c.config)
		t.Setenv("SOPS_AGE_KEY", c.key)
		t.Setenv("SOPS_AGE_KEY_FILE", c.file)
		if got, err := AgeKeys(); err != nil || string(got) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	t.Setenv("SOPS_AGE_KEY_FILE", "AGE-SECRET-KEY-1")
	if _, err := AgeKeys(); err == nil || strings.Contains(err.Error(), "AGE-SECRET") {
		t.Errorf("got %v for a key in place of a path", err)
	}
}

func TestEnvironmentFillsOnlyWhatTheRepositoryLeavesOpen(t *testing.T) {
	t.Setenv("GITFN_WEBHOOK_SECRET", "hook")
	t.Setenv(ForgeTokenVariable, "forge")
	t.Setenv("SOPS_AGE_KEY", "age")
	t.Setenv("SOPS_AGE_KEY_FILE", "")
	take := func(spec *v1.RepositorySpec) (made string) {
		var source Source
		source.TakeSecrets(spec)
		return string(source.Secrets[webhookSecret]["token"]) + string(
			source.Secrets[forgeSecret]["token"]) + string(source.Secrets[ageSecret]["keys.agekey"])
	}
	spec := &v1.RepositorySpec{CommitStatus: &v1.CommitStatus{}}
	if got := take(spec); got != "hookforge" || spec.WebhookSecretRef.Name != webhookSecret ||
		spec.CommitStatus.SecretRef.Name != forgeSecret || spec.Decryption != nil {
		t.Errorf("made %q for %+v", got, spec)
	}
	own := v1.SecretReference{Name: "own"}
	spec = &v1.RepositorySpec{WebhookSecretRef: &own, Decryption: &v1.Keys{SecretRef: own}}
	if got := take(spec); got != "" || spec.CommitStatus != nil || *spec.WebhookSecretRef != own ||
		spec.Decryption.SecretRef != own {
		t.Errorf("made %q for %+v", got, spec)
	}
}
