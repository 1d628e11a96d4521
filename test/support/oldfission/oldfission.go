// Package oldfission stands in for the controllers and the storage service of
// 2017's Fission, and writes what its tools would have dumped.
package oldfission

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
)

// Object is a JSON object. A []byte in it is written as base64.
type Object = map[string]any

// State holds a list under each key of a dump, such as functions.
type State map[string][]Object

// JSON returns the state as Fission's tools wrote it.
func (s State) JSON() []byte {
	text, err := json.MarshalIndent(s, "", "    ")
	if err != nil {
		panic(err)
	}
	return text
}

var routes = map[string]string{
	"environments": "environments", "functions": "functions", "watches": "watches",
	"httptriggers": "triggers/http", "timetriggers": "triggers/time", "mqtriggers": "triggers/messagequeue",
}

func answer(value any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value) }
}

// Serve serves a handler on loopback until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// V01 is the v0.1 controller. Of several functions with one name, the last is the latest version.
func V01(s State) http.Handler {
	mux, latest := http.NewServeMux(), map[string]Object{}
	for _, function := range s["functions"] {
		listed := maps.Clone(function)
		listed["code"] = ""
		latest[function["metadata"].(Object)["name"].(string)] = listed
	}
	for key, route := range routes {
		list := s[key]
		if key == "functions" {
			list = slices.Collect(maps.Values(latest))
		}
		mux.Handle("GET /v1/"+route, answer(list))
	}
	mux.HandleFunc("GET /v1/functions/{name}", func(w http.ResponseWriter, r *http.Request) {
		for _, function := range slices.Backward(s["functions"]) {
			if meta, uid := function["metadata"].(Object), r.FormValue("uid"); meta["name"] == r.PathValue("name") && (uid == "" || meta["uid"] == uid) {
				answer(function)(w, r)
				return
			}
		}
		http.NotFound(w, r)
	})
	return mux
}

// TPR is the controller that kept its objects as ThirdPartyResources.
func TPR(s State, storage http.Handler) http.Handler {
	mux := http.NewServeMux()
	for key, route := range routes {
		mux.Handle("GET /v2/"+route, answer(s[key]))
	}
	mux.Handle("GET /v2/packages", answer(s["packages"]))
	mux.Handle("GET /{$}", answer(Object{"message": "Fission API", "version": "0.3.0"}))
	mux.Handle("GET /proxy/storage/", http.StripPrefix("/proxy/storage", storage))
	return mux
}

// Storage is the storage service, with archives by id.
type Storage map[string][]byte

func (s Storage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, ok := s[r.FormValue("id")]; ok && r.URL.Path == "/v1/archive" {
		_, _ = w.Write(content)
	} else {
		http.NotFound(w, r)
	}
}

// Stored returns an archive that is in the storage service.
func Stored(id string) Object {
	return Object{"type": "url", "url": "http://storagesvc.fission/v1/archive?id=" + url.QueryEscape(id)}
}

// Literal returns an archive that is in its Package.
func Literal(content []byte) Object { return Object{"type": "literal", "literal": content} }

// Zip returns a zip of names and contents in turn.
func Zip(files ...string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for file := range slices.Chunk(files, 2) {
		entry, _ := w.Create(file[0]) // A buffer takes every write.
		_, _ = entry.Write([]byte(file[1]))
	}
	_ = w.Close()
	return out.Bytes()
}

// Version returns the name of a v0.1 object, or a reference to one. Uid can be empty.
func Version(name, uid string) Object { return Object{"name": name, "uid": uid} }

// New returns an object of the later APIs, in the namespace default.
func New(name string, spec Object) Object {
	return Object{"metadata": Object{"name": name, "namespace": "default"}, "spec": spec}
}

// Environment returns one of version 2, with an official image.
func Environment(language string) Object {
	return New(language, Object{"version": 2, "runtime": Object{"image": "fission/" + language + "-env"}})
}

// Package returns one with a deployment.
func Package(name, environment string, deployment Object) Object {
	unused := Object{"type": "", "literal": nil, "url": "", "checksum": Object{"type": "", "sum": ""}}
	return New(name, Object{"environment": Object{"name": environment, "namespace": "default"}, "source": unused, "deployment": deployment, "buildcmd": ""})
}

// Function returns one that runs a Package.
func Function(name, pkg, entrypoint string) Object {
	return New(name, Object{"package": Object{"packageref": Object{"name": pkg, "namespace": "default", "resourceversion": "7"}, "functionName": entrypoint}})
}

// Trigger returns one that calls a function.
func Trigger(name, function string, spec Object) Object {
	spec["functionref"] = Object{"type": "name", "name": function}
	return New(name, spec)
}
