// Package connect finds the gitfn that a client command is meant for: by a URL, by the
// data directory of a running `gitfn up`, or through a kubeconfig.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/cmd/gitfn/internal/replicas"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
)

// Timeout bounds the search for a server, so that one that is not there is a quick error.
const Timeout = 10 * time.Second

const foundNone = "found no gitfn; start `gitfn up` in this repository, or name one with --data, --server or --kubeconfig"

const reconcilerService = "gitfn-reconciler"

// Target holds the flags that say which server is meant. Each can be empty.
type Target struct{ Data, Server, Kubeconfig, SystemNamespace, Repo string }

// Server is the admin listener of a gitfn that has answered.
type Server struct {
	api.Client
	Token string
	// Tunnel is set if the listener is reached through a forwarded port. It adds no token.
	Tunnel http.RoundTripper
}

// Connect returns the server that the flags name, or else the one of the current repository.
func (t *Target) Connect(ctx context.Context) (Server, error) {
	if t.Repo != "" && strings.Count(t.Repo, "/") != 1 {
		return Server{}, exit.Usagef("write --repo as NAMESPACE/NAME, such as default/main")
	}
	if t.Data == "" && t.Server != "" {
		if !strings.HasPrefix(t.Server, "http://") && !strings.HasPrefix(t.Server, "https://") {
			return Server{}, exit.Usagef("write --server as a URL, such as http://127.0.0.1:8889")
		}
		if os.Getenv("GITFN_TOKEN") == "" {
			return Server{}, exit.Usagef("--server needs a token in $GITFN_TOKEN; `gitfn token` prints one")
		}
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return t.dial(ctx, t.Server, os.Getenv("GITFN_TOKEN"), DirectTransport())
	}
	data, err := t.DataDirectory()
	if err != nil {
		return Server{}, err
	}
	if data != "" {
		s, err := t.throughAPI(ctx, local.Kubeconfig(data))
		if err != nil {
			return s, fmt.Errorf(
				"no `gitfn up` answers for the data directory %s; start it, or check --data (%w)",
				data, err)
		}
		return s, nil
	}
	s, err := t.throughAPI(ctx, t.Kubeconfig)
	if err != nil && t.Kubeconfig+t.SystemNamespace == "" && !apierrors.IsForbidden(err) {
		return s, fmt.Errorf("%s (%w)", foundNone, err)
	}
	return s, err
}

// DataDirectory returns "" if the server is to be found by a kubeconfig.
func (t *Target) DataDirectory() (string, error) {
	if t.Data != "" || t.Kubeconfig != "" || t.SystemNamespace != "" {
		return t.Data, nil
	}
	if data := os.Getenv("GITFN_DATA"); data != "" {
		return data, nil
	}
	return local.Running()
}

// LoadKubeconfig finds the file as kubectl does if path is empty, and in a pod falls
// back on its service account. It also runs any credential plugin, so that a login in
// a browser counts against no time limit.
func LoadKubeconfig(path string) (*rest.Config, error) {
	config, err := kubeconfigLoader(path).ClientConfig()
	if err != nil || config.ExecProvider == nil {
		return config, err
	}
	// client-go keeps the credentials for all later clients. This request is never sent.
	login, err := rest.HTTPWrappersForConfig(config, stubTransport{})
	if err != nil {
		return nil, err
	}
	resp, err := login.RoundTrip(&http.Request{Header: http.Header{}})
	if err != nil {
		return nil, err
	}
	return config, resp.Body.Close()
}

type stubTransport struct{}

func (stubTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

func kubeconfigLoader(path string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
}

// throughAPI asks the API server for the admin listener's token, and for the way there.
func (t *Target) throughAPI(ctx context.Context, path string) (Server, error) {
	config, err := LoadKubeconfig(path)
	if clientcmd.IsEmptyConfig(err) {
		return Server{}, errors.New("there is no kubeconfig either")
	} else if err != nil {
		return Server{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var s Server
	secret, err := FindAdminSecret(ctx, config, t.SystemNamespace)
	if err == nil {
		s, err = t.throughSecret(ctx, config, secret)
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf(
			"%w; in gitfn's namespace (see --system-namespace) you need to get the Secret %s, list endpointslices and create pods/portforward",
			err, api.Secret)
	}
	return s, err
}

// throughSecret dials the listener that the admin Secret is for, with the token in it.
func (t *Target) throughSecret(
	ctx context.Context, config *rest.Config, secret *corev1.Secret,
) (s Server, err error) {
	token := strings.TrimSpace(string(secret.Data[api.TokenKey]))
	// Only `gitfn up` stores a URL. Outside gitfn's own namespace, a tenant could have planted one.
	if url := string(secret.Data[api.URLKey]); url != "" && secret.Namespace == kube.SystemNamespace {
		return t.dial(ctx, url, token, DirectTransport())
	}
	// The API server's own proxy would not do: it takes Authorization for itself, rewrites
	// HTML and tidies paths, and NetworkPolicies keep it from the pods.
	transports, err := replicas.Forward(ctx, config, secret.Namespace, reconcilerService, "admin")
	for _, transport := range transports {
		if s, err = t.dial(ctx, "http://"+reconcilerService+"."+secret.Namespace, token, transport); err == nil {
			s.Tunnel = transport
			break
		}
	}
	return s, err
}

// FindAdminSecret looks in the given namespace. If that is empty, it tries the usual
// one and then all.
func FindAdminSecret(ctx context.Context, config *rest.Config, namespace string) (*corev1.Secret, error) {
	client, err := core.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	secret, err := client.Secrets(cmp.Or(namespace, kube.SystemNamespace)).Get(ctx, api.Secret, metav1.GetOptions{})
	if namespace == "" && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
		list, listErr := client.Secrets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector: "metadata.name=" + api.Secret,
		})
		if listErr == nil && len(list.Items) == 1 {
			return &list.Items[0], nil
		} else if listErr == nil && len(list.Items) > 1 {
			return nil, exit.Usagef(
				"%s and %s both have a Secret %s; pick one with --system-namespace",
				list.Items[0].Namespace, list.Items[1].Namespace, api.Secret)
		}
	}
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf(
			"found no Secret %s at %s; install gitfn there, or name its namespace with --system-namespace",
			api.Secret, config.Host)
	}
	return secret, err
}

// DirectTransport returns a transport that passes bodies on as they are, without decompressing.
func DirectTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true
	return transport
}

func (t *Target) dial(ctx context.Context, url, token string, transport http.RoundTripper) (Server, error) {
	client := &wire.Client{
		URL:       strings.TrimSuffix(url, "/"),
		Transport: wire.WithHeader(transport, "Authorization", "Bearer "+token),
	}
	if err := client.Call(ctx, http.MethodGet, "/healthz", nil, nil); err != nil {
		return Server{}, fmt.Errorf("no admin listener answers at %s: %w", url, err)
	}
	return Server{Client: api.Client{Client: client, Repo: t.Repo}, Token: token}, nil
}
