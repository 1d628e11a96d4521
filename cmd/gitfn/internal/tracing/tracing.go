// Package tracing exports spans over OTLP, as the standard OTEL_* variables say.
//
// It sets no global provider, so the embedded API server and etcd stay silent.
package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// flushTime is how long the last spans get when gitfn stops.
const flushTime = 3 * time.Second

// Start returns a nil Tracer unless a variable names an endpoint. Spans are sent in the
// background, and dropped if the endpoint is too slow for them. stop sends the last ones.
func Start(ctx context.Context, version string, log *slog.Logger) (tracer trace.Tracer, stop func(), err error) {
	newClient, err := chooseClient()
	if newClient == nil {
		return nil, func() {}, err
	}
	seldom := &rate.Sometimes{Interval: time.Minute}
	otel.SetLogger(logr.FromSlogHandler(log.Handler()))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { log.Warn("tracing: " + err.Error()) })
	}))
	// The variables come last, and win.
	described, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "gitfn"),
			attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("$OTEL_RESOURCE_ATTRIBUTES: %w; write it as KEY=value,KEY=value", err)
	}
	exporter, err := otlptrace.New(ctx, newClient())
	if err != nil {
		return nil, nil, fmt.Errorf("start tracing: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(described))
	return provider.Tracer("gitfn.dev/gitfn"), func() {
		flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
		defer cancel()
		if err := provider.Shutdown(flushing); err != nil {
			log.Warn("the last spans were not sent", "error", err)
		}
	}, nil
}

// chooseClient returns nil if tracing is off. It refuses what the SDK would
// pass over, to send the spans elsewhere or nowhere.
func chooseClient() (func() otlptrace.Client, error) {
	name, endpoint := variable("ENDPOINT")
	exporters := strings.ReplaceAll(os.Getenv("OTEL_TRACES_EXPORTER"), " ", "")
	if endpoint == "" || exporters == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if exporters != "" && !slices.Contains(strings.Split(exporters, ","), "otlp") {
		return nil, fmt.Errorf("$OTEL_TRACES_EXPORTER is %q; use otlp, or none", exporters)
	}
	// The errors show neither of these two, which can hold a key.
	if parsed, err := url.Parse(endpoint); err != nil ||
		parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return nil, fmt.Errorf("$%s is no URL; write it as http://HOST:4318, or with https", name)
	}
	if name, headers := variable("HEADERS"); headers != "" {
		for header := range strings.SplitSeq(headers, ",") {
			if _, err := url.PathUnescape(header); err != nil || !strings.Contains(header, "=") {
				return nil, fmt.Errorf(
					"$%s is malformed; write it as NAME=value,NAME=value, with %%25 for a %%", name)
			}
		}
	}
	switch name, protocol := variable("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return func() otlptrace.Client { return otlptracehttp.NewClient() }, nil
	case "grpc":
		return func() otlptrace.Client { return otlptracegrpc.NewClient() }, nil
	default:
		return nil, fmt.Errorf("$%s is %q; use http/protobuf or grpc", name, protocol)
	}
}

// variable returns an exporter's setting for traces, else that for all signals.
func variable(setting string) (name, value string) {
	for _, name = range []string{"OTEL_EXPORTER_OTLP_TRACES_" + setting, "OTEL_EXPORTER_OTLP_" + setting} {
		if value = strings.TrimSpace(os.Getenv(name)); value != "" {
			break
		}
	}
	return name, value
}
