package connect

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/kinds"
)

// ObjectServer is where loose objects and their archives go.
type ObjectServer struct {
	objects.API
	objects.Uploader
	// Namespace is for objects that name none.
	Namespace string
}

// ConnectObjects finds the server as Connect does. But with a kubeconfig it goes straight to the
// API server, so that every kind of credential works and the user needs no right to gitfn's Secret.
func (t *Target) ConnectObjects(ctx context.Context) (ObjectServer, error) {
	namespace, _, _ := strings.Cut(t.Repo, "/")
	listener := t.Data + t.Server
	if listener == "" {
		var err error
		if listener, err = t.DataDirectory(); err != nil {
			return ObjectServer{}, err
		}
	}
	if listener != "" {
		s, err := t.Connect(ctx)
		client := objects.Client{Client: s.Client.Client}
		return ObjectServer{client, client, cmp.Or(namespace, metav1.NamespaceDefault)}, err
	}

	config, err := LoadKubeconfig(t.Kubeconfig)
	if clientcmd.IsEmptyConfig(err) {
		return ObjectServer{}, fmt.Errorf("%s (there is no kubeconfig either)", foundNone)
	} else if err != nil {
		return ObjectServer{}, err
	}
	if namespace == "" {
		if namespace, _, err = kubeconfigLoader(t.Kubeconfig).Namespace(); err != nil {
			return ObjectServer{}, err
		}
	}
	store, err := objects.NewStore(config)
	if err != nil {
		return ObjectServer{}, err
	}
	probe, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if _, err := store.List(probe, kinds.Environment, namespace); err != nil &&
		wire.StatusOf(err) != http.StatusForbidden {
		return ObjectServer{}, fmt.Errorf("%s (%s: %w)", foundNone, config.Host, err)
	}
	dial := func(ctx context.Context) (*wire.Client, error) { return t.reachListener(ctx, config) }
	return ObjectServer{store, objects.Tickets{Store: store, Dial: dial}, namespace}, nil
}

// reachListener returns a client of the admin listener that sends no token.
func (t *Target) reachListener(ctx context.Context, config *rest.Config) (*wire.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	secret, err := FindAdminSecret(ctx, config, t.SystemNamespace)
	if err != nil { // A tenant cannot read it, and needs only its namespace.
		secret = &corev1.Secret{}
		secret.Namespace = cmp.Or(t.SystemNamespace, kube.SystemNamespace)
	}
	s, err := t.throughSecret(ctx, config, secret)
	if err == nil {
		return &wire.Client{URL: s.URL, Transport: cmp.Or[http.RoundTripper](s.Tunnel, DirectTransport())}, nil
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w; you need the Role gitfn-uploader in gitfn's namespace (see --system-namespace)", err)
	}
	return nil, fmt.Errorf("upload the code: %w", err)
}
