package up

import (
	"cmp"
	"context"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/mail"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"golang.org/x/crypto/acme"

	"gitfn.dev/gitfn/cmd/gitfn/internal/domain"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/cmd/gitfn/internal/parts"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// domainOptions is the part of the command line of `gitfn up` that is for HTTPS.
type domainOptions struct {
	httpListen, directory, rootsFile string
	config                           domain.Config
}

func (d *domainOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&d.config.Domains, "domain", nil,
		"serve HTTPS for this name and for routes' hosts below it, and accept the CA's terms; --listen then defaults to :443 (repeatable)")
	flags.StringVar(&d.httpListen, "http-listen", ":80",
		"with --domain, address that redirects to HTTPS and answers the CA; empty for none")
	flags.StringVar(&d.config.Email, "acme-email", "", "address at which the CA can reach you")
	flags.StringVar(&d.directory, "acme-directory", acme.LetsEncryptURL,
		"directory of the CA that gives certificates")
	flags.StringVar(&d.rootsFile, "acme-ca", "",
		"PEM file with the root that a private CA's directory is served under")
}

// setDomain checks the flags, and sets the defaults that follow from a domain.
func (o *Options) setDomain(flags *pflag.FlagSet, previews *v1.Previews) (err error) {
	config := &o.https.config
	if len(config.Domains) == 0 {
		if flags.Changed("domain") {
			return exit.Usagef("--domain is empty; name the server, such as fn.example.com")
		}
		for _, name := range []string{"http-listen", "acme-email", "acme-directory", "acme-ca"} {
			if flags.Changed(name) {
				return exit.Usagef("--%s needs --domain", name)
			}
		}
		return nil
	}
	for i, name := range config.Domains {
		config.Domains[i] = strings.TrimSuffix(strings.ToLower(name), ".")
		if err := domain.Check(config.Domains[i]); err != nil {
			return exit.Usagef("--domain: %v", err)
		}
	}
	config.Directory, err = url.Parse(o.https.directory)
	if err != nil || config.Directory.Scheme != "https" || config.Directory.Hostname() == "" {
		return exit.Usagef("--acme-directory: want a URL such as %s", acme.LetsEncryptURL)
	}
	if parsed, err := mail.ParseAddress(config.Email); config.Email != "" &&
		(err != nil || parsed.Address != config.Email) {
		return exit.Usagef("--acme-email: want an address such as ops@example.com")
	}
	if file := o.https.rootsFile; file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return exit.Usagef("--acme-ca: %v", err)
		}
		config.Roots = x509.NewCertPool()
		if !config.Roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(content), "\ufeff"))) {
			return exit.Usagef("--acme-ca: %s has no certificate; give one as PEM", file)
		}
	}
	if !flags.Changed("listen") {
		o.listen = ":443"
	}
	// Directly below the domain, a branch could take a host such as www from production.
	if previews != nil {
		previews.Domain = cmp.Or(previews.Domain, "preview."+config.Domains[0])
	}
	return nil
}

// front is the public side of `gitfn up`.
type front struct {
	listener net.Listener
	url      string
	// wrap is nil without a domain.
	wrap func(http.Handler) http.Handler
	run  parts.Part
}

func (o *Options) front(
	sockets listeners, cluster *kube.Cluster, view *live.View, metrics prometheus.Registerer, log *slog.Logger,
) front {
	config := o.https.config
	if len(config.Domains) == 0 {
		idle := func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		}
		return front{listener: sockets.public, url: local.URLOf(sockets.public), run: idle}
	}
	config.HTTPS, config.HTTP = sockets.public, sockets.http
	config.Dir, config.View, config.Metrics, config.Log = filepath.Join(o.data, "certificates"), view, metrics, log
	server := domain.New(config)
	return front{
		server.Listener(), server.URL(), server.Hooks(cluster.Cache, local.URLOf(sockets.admin)), server.Run,
	}
}
