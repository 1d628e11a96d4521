package main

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

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/internal/api"
)

func secretCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "secret",
		Short: "Keep secrets out of git",
		Long:  "Keep secrets out of git. NAME is in the Repository's namespace, or is written NAMESPACE/NAME.",
	}
	group.AddCommand(secretSetCommand(), secretListCommand(), secretDeleteCommand())
	return group
}

func secretSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME KEY",
		Short: "Set one key of a Secret, from standard input",
		Long: `Set one key of a Secret, from standard input. Instances that use the Secret are replaced, with no failed request.

A value of one line of text loses its line ending, so that echo works. Any other is stored byte for byte.
An empty value is refused, as that is what a failed command leaves in a pipe.`,
		Example: "  gitfn secret set database url < url.txt",
		Args:    cobra.ExactArgs(2),
	}
	raw := cmd.Flags().Bool("raw", false, "keep the line ending of a one-line value")
	allowEmpty := cmd.Flags().Bool("allow-empty", false, "store the value even if it is empty")
	return clientCommand(cmd, func(ctx context.Context, s server, args []string) error {
		value, err := readSecret(ctx, args[1])
		if err != nil {
			return err
		}
		if len(withoutLineEnding(value)) == 0 && !*allowEmpty {
			return errors.New("the value is empty, so nothing was set; check the command that gives it, or add --allow-empty")
		}
		if !*raw {
			value = withoutLineEnding(value)
		}
		if err := s.Call(ctx, http.MethodPut, s.Path("secrets", args[0], args[1]), value, nil); err != nil {
			return err
		}
		fmt.Printf("set %s of Secret %s\n", args[1], args[0])
		return nil
	})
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
		defer term.Restore(stdin, state) //nolint:errcheck // Ctrl-C must not leave the echo off, and nothing else can be done.
		read = func() ([]byte, error) { return term.ReadPassword(stdin) }
	}
	value, err := interruptibly(ctx, read)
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

func secretListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List Secrets and their keys, without values", Example: "  gitfn secret list", Args: cobra.NoArgs}
	asJSON := addOutputFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, _ []string) error {
		var secrets []api.SecretKeys
		if err := s.Call(ctx, http.MethodGet, s.Path("secrets"), nil, &secrets); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(os.Stdout, map[string]any{"secrets": secrets})
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "NAME\tKEYS")
		for _, secret := range secrets {
			fmt.Fprintf(table, "%s\t%s\n", secret.Name, strings.Join(secret.Keys, ", "))
		}
		return table.Flush()
	})
}

func secretDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete NAME [KEY]",
		Short:   "Delete a Secret, or one of its keys",
		Example: "  gitfn secret delete database url",
		Args:    cobra.RangeArgs(1, 2),
	}
	return clientCommand(cmd, func(ctx context.Context, s server, args []string) error {
		if slices.Contains(args, "") {
			return usageError("NAME and KEY cannot be empty")
		}
		if err := s.Call(ctx, http.MethodDelete, s.Path(append([]string{"secrets"}, args...)...), nil, nil); err != nil {
			return err
		}
		fmt.Println("deleted", strings.Join(args, " "))
		return nil
	})
}
