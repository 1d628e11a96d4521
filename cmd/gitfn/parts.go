package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"gitfn.dev/gitfn/cmd/gitfn/internal/tracing"
	"gitfn.dev/gitfn/router"
)

// part runs until its context ends.
type part func(context.Context) error

func with[Config any](run func(context.Context, Config) error, config Config) part {
	return func(ctx context.Context) error { return run(ctx, config) }
}

// after holds a part back until start is closed.
func after(start <-chan struct{}, run part) part {
	return func(ctx context.Context) error {
		select {
		case <-start:
			return run(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// runStages starts all parts at once. When ctx ends or a part returns, it stops
// them stage by stage, so that each can use the later ones to its end.
func runStages(ctx context.Context, stages ...[]part) error {
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	var mu sync.Mutex
	var failures error
	var stops []func()
	for _, stage := range stages {
		running, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var wg sync.WaitGroup
		for _, run := range stage {
			wg.Go(func() {
				defer stopAll()
				err := run(running)
				mu.Lock()
				defer mu.Unlock()
				failures = errors.Join(failures, err)
			})
		}
		stops = append(stops, cancel, wg.Wait)
	}
	<-ctx.Done()
	for _, stop := range stops {
		stop()
	}
	return failures
}

// newRegistry returns a registry that has the process's own metrics.
func newRegistry() *prometheus.Registry {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return metrics
}

func listen(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; a low port needs CAP_NET_BIND_SERVICE, as in the unit of `gitfn service print`, or choose another address with %s", err, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return listener, nil
}

// urlOf returns a URL at which this machine reaches a listener.
func urlOf(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

// observedRouter returns router.Run with tracing, if the variables ask for it, and with
// an access log, if that names a file or is "-" for standard output.
func observedRouter(accessLog string) func(context.Context, router.Config) error {
	return func(ctx context.Context, config router.Config) error {
		if accessLog == "-" {
			config.AccessLog = os.Stdout
		} else if accessLog != "" {
			// Appending lets logrotate truncate it.
			file, err := os.OpenFile(accessLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			if err != nil {
				return fmt.Errorf("%w; choose another file with --access-log", err)
			}
			defer file.Close()
			config.AccessLog = file
		}
		tracer, stop, err := tracing.Start(ctx, version, config.Log)
		if err != nil {
			return err
		}
		defer stop()
		config.Tracer = tracer
		return router.Run(ctx, config)
	}
}
