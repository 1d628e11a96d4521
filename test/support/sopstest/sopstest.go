// Package sopstest encrypts files with the real sops and age-keygen.
package sopstest

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/need"
)

// OnlyValues is the flag that leaves a Secret's kind and name readable.
const OnlyValues = "--encrypted-regex=^(data|stringData)$"

// Key is an age key.
type Key struct {
	// File is what age-keygen writes.
	File      string
	Recipient string
	t         testing.TB
}

// NewKey makes a key.
func NewKey(t testing.TB) Key {
	t.Helper()
	file := run(t, "", "age-keygen")
	return Key{File: file, Recipient: regexp.MustCompile(`age1\w+`).FindString(file), t: t}
}

// Encrypt returns YAML as sops encrypts it to the key.
func (k Key) Encrypt(yaml string, flags ...string) string {
	k.t.Helper()
	args := []string{"--encrypt", "--disable-version-check", "--age", k.Recipient, "--input-type", "yaml", "--output-type", "yaml"}
	return run(k.t, yaml, "sops", slices.Concat(args, flags, []string{"/dev/stdin"})...)
}

func run(t testing.TB, input, tool string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(need.Tool(t, tool), args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = t.TempDir(), strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, &stderr)
	}
	return string(output)
}
