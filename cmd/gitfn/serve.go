package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"gitfn.dev/gitfn/cmd/gitfn/internal/credentials"
	"gitfn.dev/gitfn/internal/scrape"
	"gitfn.dev/gitfn/internal/wire"
)

// replica is one process of `gitfn serve`.
type replica struct {
	*settings
	// These come from the command line.
	data, listen, internalListen, adminListen string
	peers                                     []string
	peerListen                                string
	// These come from the pod.
	namespace, pod, ip string

	rest *rest.Config
	log  *slog.Logger
	// credentials are this part's own. They are set before the part starts.
	credentials credentials.Set
	// adminToken is known to the reconciler alone.
	adminToken string

	admin net.Listener
	ready atomic.Bool
	// metrics is replaced for each term of a leader, since a part registers its own when it starts.
	metrics atomic.Pointer[prometheus.Registry]
	// metricsFingerprint is that of the credentials, for the admin listener, which starts before they are read.
	metricsFingerprint atomic.Value
	// api, once it is set, serves the rest of the admin listener.
	api atomic.Pointer[http.Handler]
}

func serveCommand() *cobra.Command {
	var r replica
	var settingsFile, kubeconfig string
	var fallback serverURL
	var verbose bool
	names := strings.Join(slices.Sorted(maps.Keys(parts)), ", ")
	cmd := &cobra.Command{
		Use:   "serve PART",
		Short: "Run one part of gitfn, in a cluster",
		Long: `Run one part of gitfn, in a cluster. The Helm chart does this for each of: ` + names + `.

It needs the variables POD_NAMESPACE, POD_NAME and POD_IP, and poolmgr and the builder need FETCHER_IMAGE.`,
		Example: "  gitfn serve router --settings /etc/gitfn/settings.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			name := args[0]
			if parts[name] == nil {
				return usageError("there is no part %q; use one of %s", name, names)
			}
			if r.settings, err = readSettings(settingsFile); err != nil {
				return err
			}
			if cmd.Flags().Changed("fallback") {
				if r.fallback = fallback; name != "router" {
					return usageError("--fallback is for the router")
				}
			}
			if err := r.readVariables(name); err != nil {
				return err
			}
			if r.rest, err = loadKubeconfig(kubeconfig); err != nil {
				return fmt.Errorf("found no API server; run this in a pod that has its service account's token, or use --kubeconfig (%w)", err)
			}
			r.rest.UserAgent = "gitfn-" + name + "/" + version
			r.log = jsonLogger(name, verbose)
			if err := r.run(cmd.Context(), name); err != nil {
				r.log.Error(err.Error())
				return errReported
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&settingsFile, "settings", "", "YAML file with the installation's settings")
	flags.Var(&fallback, "fallback", fallbackUsage)
	flags.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig, outside a pod")
	flags.StringVar(&r.data, "data", "", "directory of storage or nats (default /data), or of the reconciler's copies of git (default: a temporary one)")
	flags.StringVar(&r.listen, "listen", ":8888", "the router's address for the functions' routes")
	flags.StringVar(&r.adminListen, "admin-listen", ":8889", "address for probes and metrics, and the reconciler's for client commands")
	flags.StringVar(&r.internalListen, "internal-listen", ":"+internalPort, "address for the other parts")
	flags.StringSliceVar(&r.peers, "peers", nil, "HOST:PORT,... of all the servers of nats, if they form a cluster")
	flags.StringVar(&r.peerListen, "peer-listen", ":6222", "the address of nats for those peers")
	flags.BoolVarP(&verbose, "verbose", "v", false, "log every step")
	return cmd
}

func (r *replica) readVariables(part string) error {
	needed := []string{"POD_NAMESPACE", "POD_NAME", "POD_IP"}
	if part == "poolmgr" || part == "builder" {
		needed = append(needed, "FETCHER_IMAGE")
	}
	for _, name := range needed {
		if os.Getenv(name) == "" {
			return usageError("$%s is not set; the Helm chart sets it, and `gitfn up` runs everything without a cluster", name)
		}
	}
	r.namespace, r.pod, r.ip = os.Getenv("POD_NAMESPACE"), os.Getenv("POD_NAME"), os.Getenv("POD_IP")
	return nil
}

// jsonLogger returns the part's logger, and has the libraries use it too.
func jsonLogger(part string, verbose bool) *slog.Logger {
	level := slog.LevelInfo
	if verbose {
		level = slog.LevelDebug
	}
	asText := func(_ []string, attr slog.Attr) slog.Attr {
		switch attr.Value.Any().(type) {
		case types.NamespacedName, time.Duration:
			return slog.String(attr.Key, attr.Value.String())
		}
		return attr
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level, ReplaceAttr: asText})).With("part", part)
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	return log
}

// run serves the probes from the first moment until the part has stopped.
func (r *replica) run(ctx context.Context, name string) (err error) {
	if r.admin, err = listen(r.adminListen, "--admin-listen"); err != nil {
		return err
	}
	r.metrics.Store(newRegistry())
	r.log.Info("starting", "version", version, "pod", r.pod)
	defer context.AfterFunc(ctx, func() { r.log.Info("stopping") })()
	err = runStages(ctx,
		[]part{func(ctx context.Context) error {
			defer context.AfterFunc(ctx, func() { r.ready.Store(false) })()
			if err := r.getCredentials(ctx, name); err != nil {
				return err
			}
			r.metricsFingerprint.Store(r.credentials.Metrics)
			return parts[name](r, ctx)
		}},
		[]part{func(ctx context.Context) error { return wire.Serve(ctx, r.admin, http.HandlerFunc(r.serveAdmin)) }},
	)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (r *replica) setReady() {
	if !r.ready.Swap(true) {
		r.log.Info("ready")
	}
}

// serveAdmin asks nothing of the API server: an outage there must not take a part out of service.
func (r *replica) serveAdmin(w http.ResponseWriter, req *http.Request) {
	switch path, api := req.URL.Path, r.api.Load(); {
	case path == "/healthz" || path == "/readyz" && r.ready.Load():
		fmt.Fprintln(w, "ok")
	case path == "/metrics":
		fingerprint, _ := r.metricsFingerprint.Load().(string)
		scrape.Handler{Metrics: r.metrics.Load(), Fingerprint: fingerprint, Private: scrape.IsLoopback(r.admin)}.ServeHTTP(w, req)
	case path != "/readyz" && api != nil:
		(*api).ServeHTTP(w, req)
	case !r.ready.Load():
		wire.Fail(w, wire.Errorf(http.StatusServiceUnavailable, "%s is starting or stopping; its log says what it waits for", r.pod))
	default:
		wire.Fail(w, wire.Errorf(http.StatusNotFound, "this listener has only /healthz, /readyz and /metrics"))
	}
}
