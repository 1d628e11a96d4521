package specs_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestGuardsThatCouldNeverWork(t *testing.T) {
	const keys, claims = "apiKey: {secretRef: {name: k}}", "issuer: i, audiences: [a]"
	for spec, want := range map[string]string{
		"cors: {allowOrigins: ['https://*.a.example:8443', 'http://[::1]:3000', 'capacitor://localhost'], allowHeaders: ['*'], maxAge: 0s}": "",
		"rateLimit: {requests: 1, per: 1h, burst: 5, by: Subject}, auth: {header: X-Key, " + keys + "}":                                     "",
		"auth: {jwt: {hmacSecretRef: {name: k}}}":                          "",
		"auth: {jwt: {jwksURL: 'https://i.example/keys', " + claims + "}}": "",

		"cors: {}": "allowOrigins is missing",
		"cors: {allowOrigins: ['https://a.example/']}":         "spec.cors.allowOrigins[0] \"https://a.example/\" is not an origin",
		"cors: {allowOrigins: [a.example]}":                    "is not an origin",
		"cors: {allowOrigins: ['null']}":                       "is not an origin",
		"cors: {allowOrigins: ['https://*a.example']}":         "is not an origin",
		"cors: {allowOrigins: ['*'], allowCredentials: true}":  "every site",
		"cors: {allowOrigins: ['*'], allowMethods: [get]}":     `use "GET"`,
		"cors: {allowOrigins: ['*'], exposeHeaders: ['A, B']}": "cannot name a header",
		"rateLimit: {}":                                          "requests is 0",
		"rateLimit: {requests: 1, burst: 0}":                     "burst is 0",
		"rateLimit: {requests: 1, per: minute}":                  "not a duration",
		"rateLimit: {requests: 1, by: Subject}":                  "add auth",
		"auth: {}":                                               "set apiKey or jwt",
		"auth: {apiKey: {}}":                                     "auth.apiKey.secretRef.name is missing",
		"auth: {header: X-Gitfn-Subject, " + keys + "}":          "has another job",
		"auth: {jwt: {}}":                                        "one source of keys",
		"auth: {jwt: {jwksURL: 'https://i.example'}}":            "set issuer and audiences",
		"auth: {jwt: {jwksURL: 'file:///keys', " + claims + "}}": "not an HTTP address",
		"auth: {jwt: {jwksURL: 'https://a:hunter2@i.example', " + claims + "}}": "holds credentials",
		"visibility: Internal, auth: {" + keys + "}":                            "no Internal route",
	} {
		var trigger v1.HTTPTrigger
		err := yaml.UnmarshalStrict(
			[]byte("metadata: {name: h}\nspec: {functionRef: {name: f}, path: /, "+spec+"}"),
			&trigger)
		if err != nil {
			t.Fatal(spec, err)
		}
		faults := specs.Check(&trigger)
		got := fmt.Sprint(faults)
		if len(faults) != min(len(want), 1) || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %q", spec, got, want)
		}
	}
}
