package migration

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/specs/fission/dump"
)

// DumpOptions is the command line of `gitfn migrate dump`.
type DumpOptions struct {
	Server, Kubeconfig, Storage, File string
	Timeout                           time.Duration
}

// Dump writes the state of a running Fission to a file.
func Dump(ctx context.Context, o DumpOptions) (err error) {
	defer func() { err = markTimeout(err) }()
	progress := console.NewProgress(os.Stderr)
	from := dump.Fission{Source: dump.CRD, Progress: progress}
	if from.Storage, err = fissionServer("--storage", o.Storage, o.Timeout); err != nil {
		return err
	}
	if o.Server == "" {
		from.API, err = kubernetesServer(o.Kubeconfig, o.Timeout)
	} else if o.Kubeconfig != "" {
		err = exit.Usagef("give --server or --kubeconfig, not both")
	} else if from.API, err = fissionServer("--server", o.Server, o.Timeout); err == nil {
		from.Source, err = from.API.Probe(ctx)
	}
	if err != nil {
		return err
	}
	broken, err := from.Take(ctx, o.File)
	if progress.Clear(); err != nil {
		return fmt.Errorf("%w\nNo dump was written", err)
	}
	for _, fault := range broken {
		fmt.Println("warning: broken in Fission already:", fault)
	}
	fmt.Printf("Wrote %s, from Fission's %s API.\n", o.File, from.Source)
	return nil
}

// fissionServer returns nil for no address.
func fissionServer(flag, address string, timeout time.Duration) (*dump.Server, error) {
	if timeout <= 0 {
		return nil, exit.Usagef("--timeout must be above zero, such as 2m")
	} else if address == "" {
		return nil, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, exit.Usagef("write %s as a URL, such as http://127.0.0.1:8000", flag)
	}
	return &dump.Server{URL: address, Timeout: timeout}, nil
}

func kubernetesServer(kubeconfig string, timeout time.Duration) (*dump.Server, error) {
	config, err := connect.LoadKubeconfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("found no Fission; name one with --server or --kubeconfig (%w)", err)
	}
	address, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	return &dump.Server{URL: address.String(), Transport: transport, Timeout: timeout}, err
}

// markTimeout gives an error that a time limit caused its exit code.
func markTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return exit.Timeoutf("%v", err)
	}
	return err
}
