package main

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/deploy/controlplane"
	"gitfn.dev/gitfn/internal/kube"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestATenantsAddressDoesNotLeadToAPartsOwnPod(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var reached atomic.Bool
	go func() {
		if conn, err := listener.Accept(); err == nil {
			reached.Store(true)
			_ = conn.Close()
		}
	}()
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
	cluster, err := kube.Connect(t.Context(), plane.Config(), kube.SystemNamespace)
	if err != nil {
		t.Fatal(err)
	}
	startPart(t, local.Kubeconfig(data), "reconciler", "reconciler")

	for _, scheme := range []string{"http", "https", "git"} {
		repository := &v1.Repository{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: scheme},
			Spec:       v1.RepositorySpec{URL: scheme + "://" + listener.Addr().String() + "/shop.git"},
		}
		if err := cluster.Create(t.Context(), repository); err != nil {
			t.Fatal(err)
		}
		poll.Until(t, "the status names the grant", func() bool {
			err := cluster.Get(t.Context(), client.ObjectKeyFromObject(repository), repository)
			return err == nil && strings.Contains(fmt.Sprint(repository.Status), "a grant of innerHosts")
		})
	}

	hello := metav1.ObjectMeta{Namespace: "default", Name: "hello"}
	for _, object := range []client.Object{
		&v1.Environment{ObjectMeta: hello, Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Language: v1.Binary}}},
		&v1.Package{
			ObjectMeta: hello,
			Spec:       v1.PackageSpec{Environment: "hello", Deployment: &v1.Archive{Literal: []byte("true")}},
		},
		&v1.Function{ObjectMeta: hello, Spec: v1.FunctionSpec{Package: "hello"}},
	} {
		if err := cluster.Create(t.Context(), object); err != nil {
			t.Fatal(err)
		}
	}
	queue := startPart(t, local.Kubeconfig(data), "queue", "queue")
	for kind, scheme := range map[v1.BrokerType]string{
		v1.NATS:     "",
		v1.Kafka:    "",
		v1.RabbitMQ: "amqp://",
		v1.Redis:    "redis://",
	} {
		trigger := &v1.MessageQueueTrigger{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: strings.ToLower(string(kind))},
			Spec: v1.MessageQueueTriggerSpec{
				FunctionRef: v1.FunctionReference{Name: "hello"}, Topic: "orders",
				Broker: &v1.Broker{Type: kind, Servers: []string{scheme + listener.Addr().String()}},
			},
		}
		if err := cluster.Create(t.Context(), trigger); err != nil {
			t.Fatal(err)
		}
		poll.Until(t, "the log names the grant for "+trigger.Name, func() bool {
			return slices.ContainsFunc(strings.Split(queue.log(), "\n"), func(line string) bool {
				return strings.Contains(line, "default/"+trigger.Name) &&
					strings.Contains(line, "a grant of innerHosts")
			})
		})
	}
	if reached.Load() {
		t.Error("a part has connected to its own loopback address")
	}
}
