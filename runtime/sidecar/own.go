package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/podapi"
)

// own is a container with one of gitfn's runtimes.
type own struct {
	*sidecar
	link *net.UnixConn
	// answers gets the answer to the load. Both are closed once the runtime has gone.
	answers chan podapi.Report
	closed  chan struct{}
}

func (o *own) connect() bool {
	var err error
	if o.link, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: o.path(podapi.RunDir, podapi.LinkSocket)}); err != nil {
		return false
	}
	o.answers, o.closed = make(chan podapi.Report, 1), make(chan struct{})
	go o.listen()
	return true
}

func (o *own) listen() {
	defer close(o.closed)
	defer close(o.answers)
	defer o.markDead()
	defer o.link.Close()
	for reports := json.NewDecoder(o.link); ; {
		var report podapi.Report
		if reports.Decode(&report) != nil {
			return
		}
		if report.Terminating {
			o.terminate()
		} else {
			o.answers <- report
		}
	}
}

func (o *own) load(ctx context.Context, from *fetcher.Fetcher, load *podapi.Load) error {
	code, err := fetch(ctx, from, load.Artifact)
	if err != nil {
		return err
	}
	o.fetched = time.Now()
	// Node looks upwards for a package.json, and must not find the image's.
	if err := os.WriteFile(o.path(podapi.CodeDir, "package.json"), []byte("{}\n"), 0o644); err != nil {
		return err
	}
	gateway := "http://" + o.Gateway.Addr().String()
	err = json.NewEncoder(o.link).Encode(podapi.Order{
		FunctionLoadRequest: code.LoadRequest(load.Entrypoint, nil),
		Env:                 languages.Variables(load.Env, o.path(podapi.SecretsDir), o.path(podapi.ConfigsDir), gateway),
		Version:             o.pod.Runtime.Version,
	})
	if err != nil {
		return fmt.Errorf("the runtime had ended before its load: %w", err)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case report, ok := <-o.answers:
		if !ok {
			return errEnded
		}
		if report.Failure != nil {
			return report.Failure
		}
		return nil
	}
}

// admit lets all pass. The runtime holds the limit itself, and takes no request
// with protocol.VersionHeader for a control call.
func (*own) admit(*http.Request) (int, error) { return 0, nil }

func (o *own) drain(ctx context.Context) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, o.network, o.address)
	}
	runtime := wire.Client{URL: "http://instance", Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	_ = runtime.Call(ctx, http.MethodPost, "/drain", nil, nil) // Whatever fails the call has ended the requests too.
}

// stop waits for the link, since a function that is stopping closes its socket first.
func (o *own) stop() {
	_ = o.link.CloseWrite() // It fails only if the runtime has gone.
	<-o.closed
}
