package main

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"gitfn.dev/gitfn/cmd/gitfn/internal/credentials"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/deploy/controlplane"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestEachPartsCredentialIsGoodForItsOwnCallsAlone(t *testing.T) {
	data := t.TempDir()
	need.Slow(t, "an API server")
	plane, err := controlplane.Start(t.Context(), controlplane.Config{
		Dir: data,
		Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = plane.Close() })
	client := core.NewForConfigOrDie(plane.Config())
	_, _ = client.Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kube.SystemNamespace}},
		metav1.CreateOptions{})
	secrets := client.Secrets(kube.SystemNamespace)
	// This installation had one key for all parts, and was upgraded long ago.
	if _, err := secrets.Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "gitfn-key"}, Data: map[string][]byte{
			"token": []byte("old"), "seed": []byte("new"), "shared-until": []byte("2020-01-01T00:00:00Z"),
		}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	running := map[string]served{}
	for _, part := range []string{"reconciler", "storage", "timer"} {
		running[part] = startPart(t, local.Kubeconfig(data), part, part)
	}
	for part, s := range running {
		poll.Until(t, part+" is ready", func() bool { return s.passes("/readyz") })
	}
	// as returns a client that sends a caller's token for one part, to another or the same.
	as := func(caller, meantFor, to string) *wire.Client {
		set, err := credentials.Read(t.Context(), secrets, caller)
		if err != nil {
			t.Fatal(err)
		}
		return set.Dial(meantFor, "http://"+running[to].internal)
	}
	status := func(client *wire.Client, call string) int {
		method, path, _ := strings.Cut(call, " ")
		if err := client.Call(t.Context(), method, path, nil, nil); err != nil {
			return wire.StatusOf(err)
		}
		return http.StatusOK
	}
	archive := "/objects/sha256/" + strings.Repeat("0", 64)
	for _, tc := range []struct {
		caller, meantFor, to, call string
		want                       int
	}{
		{"poolmgr", "storage", "storage", "PUT /objects/logs/shop/cart", 200},
		{"poolmgr", "storage", "storage", "GET " + archive, 404},
		{"poolmgr", "storage", "storage", "PUT /objects/builds/shop.record", 403},
		{"poolmgr", "storage", "storage", "DELETE " + archive, 403},
		{"builder", "storage", "storage", "PUT /objects/builds/shop.record", 200},
		{"builder", "storage", "storage", "GET /objects/logs/shop/cart", 403},
		{"builder", "storage", "storage", "GET /objects", 403},
		{"watcher", "storage", "storage", "GET " + archive, 403},
		{"router", "timer", "timer", "POST /run/shop/nightly", 403},
		{"poolmgr", "router", "storage", "PUT /objects/logs/shop/cart", 401},
	} {
		if got := status(as(tc.caller, tc.meantFor, tc.to), tc.call); got != tc.want {
			t.Errorf("%+v: got %d", tc, got)
		}
	}
	storageURL := "http://" + running["storage"].internal
	if got := status(wire.Dial(storageURL, "old"), "GET /objects"); got != http.StatusUnauthorized {
		t.Errorf("the key that was once shared got %d", got)
	}

	buildToken := wire.Delegate("any", wire.Scope{Build: "shop", Pod: "secret"})
	read := func() int {
		return status(wire.Dial(storageURL, buildToken), "GET /objects/"+protocol.SharedRecordKey("shop", "record"))
	}
	builder := as("builder", "storage", "storage")
	endBuild := loop.Background(t.Context(), func(ctx context.Context) { wire.Vouch(ctx, builder, buildToken) })
	if got := read(); got != http.StatusOK {
		t.Errorf("a build's token got %d", got)
	}
	endBuild()
	poll.Until(t, "the token ends with its build", func() bool { return read() == http.StatusUnauthorized })

	metrics, err := secrets.Get(t.Context(), "gitfn-metrics", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := running["reconciler"].get("/api/status", string(metrics.Data["token"])); got != http.StatusUnauthorized {
		t.Errorf("the token for metrics got %d from the admin API", got)
	}
}

func TestUpgradeKeepsTheAdminTokenAndLetsOldAndNewPartsMeet(t *testing.T) {
	need.Slow(t, "an API server")
	plane, err := controlplane.Start(t.Context(), controlplane.Config{
		Dir: t.TempDir(),
		Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = plane.Close() })
	secrets := core.NewForConfigOrDie(plane.Config()).Secrets("default")
	for name, token := range map[string]string{"gitfn-key": "shared", "gitfn-admin": "admin"} {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Data:       map[string][]byte{"token": []byte(token)},
		}
		if _, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	first, adminToken, err := credentials.Issue(t.Context(), secrets)
	left := time.Until(first.Shared.Until)
	if err != nil || adminToken != "admin" || first.Shared.Key != "shared" || left < 50*time.Minute ||
		left > time.Hour {
		t.Fatalf("got %+v, %q, %v", first.Shared, adminToken, err)
	}
	if again, _, err := credentials.Issue(t.Context(), secrets); err != nil ||
		again.Key != first.Key || again.Shared != first.Shared {
		t.Errorf("a restart of the reconciler changes its credentials (%v)", err)
	}
}
