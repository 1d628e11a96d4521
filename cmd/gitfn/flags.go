package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
)

// clientCommand gives cmd the flags that find a server, and has it call run with that server.
func clientCommand(
	cmd *cobra.Command, run func(ctx context.Context, s connect.Server, args []string) error,
) *cobra.Command {
	t := addTargetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := t.Connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
	return cmd
}

func addTargetFlags(cmd *cobra.Command) *connect.Target {
	var t connect.Target
	flags := cmd.Flags()
	flags.StringVar(&t.Data, "data", "",
		"data directory of a running gitfn up (default: $GITFN_DATA, else that of the current repository's)")
	flags.StringVar(&t.Server, "server", "", "URL of an admin listener, with the token in $GITFN_TOKEN")
	flags.StringVar(&t.Kubeconfig, "kubeconfig", "", "kubeconfig of the API server that gitfn uses")
	flags.StringVar(&t.SystemNamespace, "system-namespace", "",
		"gitfn's own namespace on a cluster (default: gitfn-system, else whichever has it)")
	flags.StringVar(&t.Repo, "repo", "", "NAMESPACE/NAME of the Repository, if there are several")
	return &t
}

// jsonFlag is -o, whose one value is json.
type jsonFlag bool

func addOutputFlag(cmd *cobra.Command) *bool {
	var asJSON bool
	cmd.Flags().VarP((*jsonFlag)(&asJSON), "output", "o", "json, for scripts")
	return &asJSON
}

func (f *jsonFlag) Type() string   { return "format" }
func (f *jsonFlag) String() string { return "" }

func (f *jsonFlag) Set(value string) error {
	if *f = value == "json"; !*f {
		return errors.New("the one format is json")
	}
	return nil
}

func addPreviewFlag(cmd *cobra.Command, branch *string) {
	cmd.Flags().StringVar(branch, "preview", "", "use the preview of this `BRANCH`, and not production")
}

// argument returns a command's one optional argument.
func argument(args []string, otherwise string) string { return append(args, otherwise)[0] }
