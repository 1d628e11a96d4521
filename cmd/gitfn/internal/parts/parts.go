// Package parts starts and stops the parts of gitfn in one process, for `gitfn up`
// and `gitfn serve`.
package parts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"gitfn.dev/gitfn/cmd/gitfn/internal/tracing"
	"gitfn.dev/gitfn/router"
)

// Part runs until its context ends.
type Part func(context.Context) error

// With makes a Part of a Run function and its configuration.
func With[Config any](run func(context.Context, Config) error, config Config) Part {
	return func(ctx context.Context) error { return run(ctx, config) }
}

// After holds a part back until start is closed.
func After(start <-chan struct{}, run Part) Part {
	return func(ctx context.Context) error {
		select {
		case <-start:
			return run(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// RunStages starts all parts at once. When ctx ends or a part returns, it stops
// them stage by stage, so that a part can use those of later stages until it has stopped.
func RunStages(ctx context.Context, stages ...[]Part) error {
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

// NewRegistry returns a registry that has the process's own metrics.
func NewRegistry() *prometheus.Registry {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return metrics
}

// ObservedRouter returns router.Run with tracing, if the variables ask for it, and with
// an access log, if that names a file or is "-" for standard output.
func ObservedRouter(version, accessLog string) func(context.Context, router.Config) error {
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
