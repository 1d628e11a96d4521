package secrets

import (
	"context"
	"fmt"
	"net/http"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/internal/api"
)

// Token prints the admin token, or that of the server's Repo, or that for metrics.
// revoke ends the Repo's token instead.
func Token(ctx context.Context, s connect.Server, metrics, revoke bool) (err error) {
	token := api.Token{Token: s.Token}
	switch {
	case metrics && (revoke || s.Repo != ""):
		return exit.Usagef("the token for metrics covers every Repository; leave out --repo and --revoke")
	case metrics:
		err = s.Call(ctx, http.MethodPost, s.Path("metrics-token"), nil, &token)
	case revoke && s.Repo == "":
		return exit.Usagef("--revoke needs --repo NAMESPACE/NAME")
	case revoke:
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
}
