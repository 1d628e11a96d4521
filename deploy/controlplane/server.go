package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/webhook"
	basecompatibility "k8s.io/component-base/compatibility"

	"gitfn.dev/gitfn/deploy/controlplane/internal/builtin"
	"gitfn.dev/gitfn/internal/wire"
)

// serveAPI takes over the listener, and returns once discovery lists every kind.
//
// It does not use the generic server's own Run, which starts and stops slowly because it polls,
// and which tells systemd that the whole process is ready.
func serveAPI(
	ctx context.Context, listener net.Listener, access *access, store *etcd, log *slog.Logger,
) (stop func() error, err error) {
	certificate, err := tls.X509KeyPair(access.Certificate, access.Key)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	server, err := newServer(access, store)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	api := server.GenericAPIServer
	api.PrepareRun()
	web := &http.Server{
		Handler:           api.Handler,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: 30 * time.Second,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	served := make(chan error, 1)
	go func() { served <- web.ServeTLS(listener, "", "") }()

	running, cancel := context.WithCancel(context.Background())
	stop = func() error {
		cancel()
		api.NonLongRunningRequestWaitGroup.Wait()
		_ = web.Close() // Any error of the server arrives on served.
		api.Destroy()
		if err := <-served; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	if err := startControllers(ctx, running, server); err != nil {
		return nil, errors.Join(err, stop())
	}
	return stop, nil
}

// startControllers starts the controllers of CRDs, which last as long as running.
func startControllers(ctx, running context.Context, server *extensions.CustomResourceDefinitions) error {
	// Sync the informer first, because a controller that finds it unsynced sleeps for 100 ms.
	server.Informers.Start(running.Done())
	informer := server.Informers.Apiextensions().V1().CustomResourceDefinitions().Informer()
	if err := await(ctx, informer.HasSynced); err != nil {
		return err
	}
	server.GenericAPIServer.RunPostStartHooks(running)
	failing := func(check healthz.HealthChecker) bool { return check.Check(nil) != nil }
	return await(ctx, func() bool {
		return !slices.ContainsFunc(server.GenericAPIServer.HealthzChecks(), failing)
	})
}

// newServer configures the API server by hand: the usual options expect a
// cluster to delegate to.
func newServer(access *access, store *etcd) (*extensions.CustomResourceDefinitions, error) {
	generic := genericserver.NewRecommendedConfig(extensions.Codecs)
	generic.ExternalAddress = access.address()
	generic.LoopbackClientConfig = access.restConfig()
	generic.EffectiveVersion = namedVersion{compatibility.DefaultBuildEffectiveVersion()}
	generic.MergedResourceConfig = extensions.DefaultAPIResourceConfigSource()
	generic.RESTOptionsGetter = storageOptions{store, extensions.Codecs.LegacyCodec(apiextensionsv1.SchemeGroupVersion)}
	generic.Authentication.Authenticator = tokenAuthenticator(access.Token)
	generic.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	generic.OpenAPIV3Config = openAPIV3Config()
	generic.SkipOpenAPIInstallation = true
	// Every caller is trusted, and bounds its own workers.
	generic.MaxRequestsInFlight, generic.MaxMutatingRequestsInFlight = 0, 0
	// The default checks include one of the log, which starts a goroutine that never ends.
	generic.HealthzChecks = []healthz.HealthChecker{healthz.PingHealthz}
	generic.LivezChecks, generic.ReadyzChecks = slices.Clone(generic.HealthzChecks), slices.Clone(generic.HealthzChecks)
	generic.DisabledPostStartHooks.Insert(
		"crd-informer-synced", // It ends the process if it is cancelled; startControllers does its job.
		"max-in-flight-filter", "storage-object-count-tracker-hook",
	)

	config := (&extensions.Config{GenericConfig: generic, ExtraConfig: extensions.ExtraConfig{
		CRDRESTOptionsGetter: storageOptions{store, unstructured.UnstructuredJSONScheme},
		ServiceResolver:      webhook.NewDefaultServiceResolver(),
	}}).Complete()
	// Complete leaves discovery to an aggregator, and there is none.
	config.GenericConfig.EnableDiscovery = true
	server, err := config.New(genericserver.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	api := server.GenericAPIServer
	if err := builtin.Install(api, storageOptions{store, builtin.StorageCodec()}); err != nil {
		return nil, err
	}
	definitions := server.Informers.Apiextensions().V1().CustomResourceDefinitions()
	api.Handler.NonGoRestfulMux.HandlePrefix("/openapi/", &openAPI{api: api, crds: definitions.Lister()})
	return server, nil
}

func tokenAuthenticator(want string) authenticator.Request {
	check := func(_ context.Context, got string) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: &user.DefaultInfo{Name: "gitfn"}}, wire.TokenMatches(got, want), nil
	}
	return bearertoken.New(authenticator.TokenFunc(check))
}

// namedVersion replaces a placeholder that Kubernetes' own build fills in, and
// that `kubectl version` cannot parse.
type namedVersion struct {
	basecompatibility.EffectiveVersion
}

func (v namedVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = "v"+info.Major+"."+info.Minor+".0+gitfn", ""
	return info
}
