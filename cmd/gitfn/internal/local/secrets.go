package local

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// The Secrets that `gitfn up` makes, so that nothing secret shows in its Repository.
const (
	sourceSecret  = "gitfn-source"
	webhookSecret = "gitfn-webhook"
	forgeSecret   = "gitfn-forge"
	// ageSecret is only ever deleted. Earlier releases kept the user's age keys there.
	ageSecret = "gitfn-age"
)

// ForgeTokenVariable holds the token for commit statuses.
const ForgeTokenVariable = "GITFN_FORGE_TOKEN"

// TakeSecrets fills Secrets from the URL and the user's environment, and has spec name them.
// But for the URL's credentials, a Secret that spec names already wins.
func (s *Source) TakeSecrets(spec *v1.RepositorySpec) {
	s.Secrets = map[string]map[string][]byte{
		sourceSecret:  s.Credentials,
		webhookSecret: nil,
		forgeSecret:   nil,
		ageSecret:     nil,
	}
	keep := func(name, key string, value []byte) *v1.SecretReference {
		s.Secrets[name] = map[string][]byte{key: value}
		return &v1.SecretReference{Name: name}
	}
	if s.Credentials != nil {
		spec.SecretRef = &v1.SecretReference{Name: sourceSecret}
	}
	if token := os.Getenv("GITFN_WEBHOOK_SECRET"); token != "" && spec.WebhookSecretRef == nil {
		spec.WebhookSecretRef = keep(webhookSecret, "token", []byte(token))
	}
	// The token alone turns nothing on: one that is exported for good would go to the
	// host of every source.
	if token := os.Getenv(ForgeTokenVariable); token != "" && spec.CommitStatus != nil &&
		spec.CommitStatus.SecretRef == nil {
		spec.CommitStatus.SecretRef = keep(forgeSecret, "token", []byte(token))
	}
}

// AgeKeys returns the user's age keys from where sops looks for them, as the lines of a key file.
func AgeKeys() ([]byte, error) {
	keys, path := tidyLines([]byte(os.Getenv("SOPS_AGE_KEY"))), os.Getenv("SOPS_AGE_KEY_FILE")
	if path != "" {
		content, err := os.ReadFile(path)
		if err != nil {
			// The path is left out: it may be a key that was put in the wrong variable.
			return nil, fmt.Errorf(
				"cannot read the file that SOPS_AGE_KEY_FILE names: %w; correct it, or unset it",
				errors.Unwrap(err))
		}
		return append(keys, tidyLines(content)...), nil
	}
	if len(keys) > 0 {
		return keys, nil
	}
	// As sops does, honour the variable on macOS too.
	dir := os.Getenv("XDG_CONFIG_HOME")
	if dir == "" {
		if dir, _ = os.UserConfigDir(); dir == "" {
			return nil, nil
		}
	}
	content, err := os.ReadFile(filepath.Join(dir, "sops", "age", "keys.txt"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf(
			"cannot read your age keys: %w; repair the file, or name another in SOPS_AGE_KEY_FILE",
			err)
	}
	return tidyLines(content), nil
}

func tidyLines(text []byte) (tidy []byte) {
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			tidy = append(append(tidy, line...), '\n')
		}
	}
	return tidy
}
