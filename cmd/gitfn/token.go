package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/internal/api"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print the admin token, or the token of one Repository",
		Long: `Print the admin token, which is good for everything.

With --repo, print a token that is good only for wait, status, logs, history and diff, and to view calls, failed work and the
dashboard, for that Repository alone. It stays the same until it is revoked or the Repository is deleted.

With --metrics, print the token that is good only for /metrics.`,
		Example: `  curl -H "Authorization: Bearer $(gitfn token)" http://127.0.0.1:8889/api/status
  gitfn token --repo shop/main
  gitfn token --repo shop/main --revoke
  gitfn token --metrics > /etc/prometheus/gitfn-token`,
		Args: cobra.NoArgs,
	}
	revoke := cmd.Flags().Bool("revoke", false, "end the token of the Repository that --repo names")
	metrics := cmd.Flags().Bool("metrics", false, "print the token for Prometheus")
	return clientCommand(cmd, func(ctx context.Context, s server, _ []string) (err error) {
		token := api.Token{Token: s.token}
		switch {
		case *metrics && (*revoke || s.Repo != ""):
			return usageError("the token for metrics covers every Repository; leave out --repo and --revoke")
		case *metrics:
			err = s.Call(ctx, http.MethodPost, s.Path("metrics-token"), nil, &token)
		case *revoke && s.Repo == "":
			return usageError("--revoke needs --repo NAMESPACE/NAME")
		case *revoke:
			if err = s.Call(ctx, http.MethodDelete, s.Path("token"), nil, nil); err == nil {
				fmt.Printf("%s has no token now; `gitfn token --repo %[1]s` makes a new one\n", s.Repo)
			}
			return err
		case s.Repo != "":
			err = s.Call(ctx, http.MethodPost, s.Path("token"), nil, &token)
		default:
			_, err = s.Status(ctx)
		}
		if err == nil {
			fmt.Println(token.Token)
		}
		return err
	})
}
