// Package secrets carries out `gitfn secret` and `gitfn token`.
package secrets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/internal/api"
)

// Set stores standard input under one key of a Secret. raw keeps the line ending of a
// one-line value.
func Set(ctx context.Context, s connect.Server, name, key string, raw, allowEmpty bool) error {
	value, err := readSecret(ctx, key)
	if err != nil {
		return err
	}
	if len(withoutLineEnding(value)) == 0 && !allowEmpty {
		return errors.New("the value is empty, so nothing was set; check the command that gives it, or add --allow-empty")
	}
	if !raw {
		value = withoutLineEnding(value)
	}
	if err := s.Call(ctx, http.MethodPut, s.Path("secrets", name, key), value, nil); err != nil {
		return err
	}
	fmt.Printf("set %s of Secret %s\n", key, name)
	return nil
}

// List prints the Secrets and their keys.
func List(ctx context.Context, s connect.Server, asJSON bool) error {
	var secrets []api.SecretKeys
	if err := s.Call(ctx, http.MethodGet, s.Path("secrets"), nil, &secrets); err != nil {
		return err
	}
	if asJSON {
		return console.PrintJSON(os.Stdout, map[string]any{"secrets": secrets})
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tKEYS")
	for _, secret := range secrets {
		fmt.Fprintf(table, "%s\t%s\n", secret.Name, strings.Join(secret.Keys, ", "))
	}
	return table.Flush()
}

// Delete deletes a Secret or one key of it. args holds the name, and any key.
func Delete(ctx context.Context, s connect.Server, args []string) error {
	if slices.Contains(args, "") {
		return exit.Usagef("NAME and KEY cannot be empty")
	}
	err := s.Call(ctx, http.MethodDelete, s.Path(append([]string{"secrets"}, args...)...), nil, nil)
	if err != nil {
		return err
	}
	fmt.Println("deleted", strings.Join(args, " "))
	return nil
}

// readSecret asks for the value if standard input is a terminal, and does not echo it.
func readSecret(ctx context.Context, key string) ([]byte, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, corev1.MaxSecretSize+1)) }
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		state, err := term.GetState(stdin)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(os.Stderr, "Value of %s: ", key)
		defer fmt.Fprintln(os.Stderr)
		// Ctrl-C must not leave the echo off.
		defer term.Restore(stdin, state) //nolint:errcheck // Nothing else can be done.
		read = func() ([]byte, error) { return term.ReadPassword(stdin) }
	}
	value, err := console.Interruptibly(ctx, read)
	if len(value) > corev1.MaxSecretSize {
		return nil, fmt.Errorf("the value is over the limit of %d MiB for a Secret", corev1.MaxSecretSize>>20)
	}
	return value, err
}

func withoutLineEnding(value []byte) []byte {
	line, ended := bytes.CutSuffix(value, []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	if ended && utf8.Valid(line) && !bytes.ContainsFunc(line, unicode.IsControl) {
		return line
	}
	return value
}
