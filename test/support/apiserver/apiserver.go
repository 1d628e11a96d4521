// Package apiserver gives a test a real API server of its own.
package apiserver

import (
	"context"
	"log/slog"
	"testing"

	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/deploy/controlplane"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/test/support/need"
)

// Start returns a connection to a new control plane, which serves gitfn's kinds
// and has the namespaces default and kube.SystemNamespace. Both last until the
// test's later cleanups have run.
func Start(t testing.TB) *kube.Cluster {
	t.Helper()
	config := Config(t)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	cluster, err := kube.Connect(ctx, config, kube.SystemNamespace)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Config is Start for a test that makes its own clients.
func Config(t testing.TB) *rest.Config {
	t.Helper()
	need.Slow(t, "an API server")
	plane, err := controlplane.Start(t.Context(), controlplane.Config{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := plane.Close(); err != nil {
			t.Error(err)
		}
	})
	return plane.Config()
}
