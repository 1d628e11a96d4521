package tracing

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestVariables(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for variables, want := range map[string]string{
		"":                     "off",
		"TRACES_EXPORTER=otlp": "off",
		endpoint:               "on",
		"EXPORTER_OTLP_TRACES_ENDPOINT=https://127.0.0.1/t EXPORTER_OTLP_ENDPOINT=bad": "on",
		endpoint + "TRACES_EXPORTER=console,otlp":                                      "on",
		endpoint + "TRACES_EXPORTER=none":                                              "off",
		endpoint + "SDK_DISABLED=TRUE":                                                 "off",
		endpoint + "TRACES_EXPORTER=zipkin":                                            "use otlp, or none",
		endpoint + "EXPORTER_OTLP_PROTOCOL=http/json":                                  "use http/protobuf or grpc",
		endpoint + "EXPORTER_OTLP_HEADERS=Authorization:hunter2":                       "$OTEL_EXPORTER_OTLP_HEADERS is malformed",
		"EXPORTER_OTLP_ENDPOINT=hunter2@localhost:4318":                                "$OTEL_EXPORTER_OTLP_ENDPOINT is no URL",
	} {
		t.Run(variables, func(t *testing.T) {
			for _, inherited := range os.Environ() {
				if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("OTEL_"+name, value)
			}
			client, err := chooseClient()
			got := map[bool]string{true: "on", false: "off"}[client != nil]
			if err != nil {
				got = fmt.Sprint(err)
			}
			if got != want && (len(want) <= len("off") || !strings.Contains(got, want)) ||
				strings.Contains(got, "hunter2") {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
