package objects

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/internal/grants"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Config is what the server uses.
type Config struct {
	// REST reaches the API server with gitfn's own credentials.
	REST *rest.Config
	// Token is the admin token. With CallersRights it is not accepted: each caller sends
	// a Kubernetes token, and gets what that allows.
	Token         string
	CallersRights bool
	Grants        grants.Grants
	// System is gitfn's own namespace.
	System  string
	Storage protocol.Storage
	// Limits bounds an archive, and Dir holds the uploads under way.
	Limits archive.Limits
	Dir    string
}

type server struct {
	Config
	own *Store
	// anonymous reaches the API server with no credentials.
	anonymous http.RoundTripper
	uploads   chan struct{}
}

// call is a request whose caller is known.
type call struct {
	*http.Request
	w     http.ResponseWriter
	store *Store
	// namespace is from the query, or empty.
	namespace string
	// may refuses unless the caller may do this to Packages. Store needs no such check.
	may func(verb string) error
}

func (c call) namespaceOrDefault() string { return cmp.Or(c.namespace, metav1.NamespaceDefault) }

// route is one operation, both to serve and to describe.
type route struct {
	method, path, summary string
	query                 []string
	// in and out name schemas, with [] before that of a list. status is that of a success.
	in, out string
	status  int
	// serve returns the answer, or nil if it has written one.
	serve func(call) (any, error)
}

func (s *server) routes() []route {
	// These are the sets of query parameters.
	scoped := []string{"namespace"}
	byID := []string{"namespace", "id"}
	forced := []string{"namespace", "force"}
	all := []route{
		{"GET", "/v2/openapi.json", "Describe this API", nil, "", "Description", 200, s.describe},
		{"POST", archivePath, "Upload one file or a zip", scoped, "Upload", "Uploaded", 200, s.upload},
		{"GET", archivePath, "Download an archive, or without an id list the ids", byID, "",
			"Download", 200, s.download},
		{"DELETE", archivePath, "Give up an archive", byID, "", "Nothing", 200, s.deleteArchive},
	}
	for _, kind := range kinds.All {
		k := collection{kind}
		one, get := k.Path+"/{name}", []string{"namespace"}
		if kind == kinds.Package {
			get = append(get, "raw")
		}
		all = append(all,
			route{"GET", k.Path, "List each " + k.Name, scoped, "", "[]" + k.Name, 200, k.list},
			route{"POST", k.Path, "Create one " + k.Name, forced, k.Name, "Metadata", 201, k.create},
			route{"GET", one, "Read one " + k.Name, get, "", k.Name, 200, k.get},
			route{"PUT", one, "Replace one " + k.Name, scoped, k.Name, "Metadata", 200, k.update},
			route{"DELETE", one, "Delete one " + k.Name, forced, "", "Nothing", 200, k.delete},
		)
	}
	return all
}

// Handler serves /v2 and /v1/archive.
func Handler(config Config) (http.Handler, error) {
	config.Limits = config.Limits.OrDefault()
	s := &server{Config: config, uploads: make(chan struct{}, maxUploads)}
	var ownErr, anonymousErr error
	s.own, ownErr = NewStore(config.REST)
	s.anonymous, anonymousErr = rest.TransportFor(rest.AnonymousClientConfig(config.REST))
	if err := errors.Join(ownErr, anonymousErr); err != nil {
		return nil, fmt.Errorf("connect the /v2 API: %w", err)
	}
	s.own.admit = s.admit

	mux, allowed := http.NewServeMux(), map[string][]string{}
	for _, r := range s.routes() {
		mux.Handle(r.method+" "+r.path, s.handle(r.status, r.serve))
		allowed[r.path] = append(allowed[r.path], r.method)
	}
	for path, methods := range allowed {
		mux.Handle(path, s.handle(0, func(c call) (any, error) {
			c.w.Header().Set("Allow", strings.Join(methods, ", "))
			return nil, wire.Errorf(http.StatusMethodNotAllowed, "%s takes only %s", path,
				strings.Join(methods, ", "))
		}))
	}
	mux.Handle("/", s.handle(0, func(c call) (any, error) {
		return nil, wire.Errorf(http.StatusNotFound,
			"the API has no route %.200q; /v2/openapi.json lists them", c.URL.Path)
	}))
	return mux, nil
}

func (s *server) handle(status int, serve func(call) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := call{Request: r, w: w, namespace: r.URL.Query().Get("namespace")}
		var answer any
		err := s.identify(&c)
		if err == nil && c.namespace != "" && !isNamespace(c.namespace) {
			err = wire.Errorf(http.StatusBadRequest, "%.80q cannot name a namespace", c.namespace)
		}
		if err == nil {
			answer, err = serve(c)
		}
		if err != nil {
			if wire.StatusOf(err) == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			wire.Fail(w, err)
		} else if answer != nil {
			wire.WriteJSON(w, status, answer)
		}
	}
}

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// collection serves the objects of one kind.
type collection struct{ *kinds.Kind }

func (k collection) list(c call) (any, error) { return c.store.List(c.Context(), k.Kind, c.namespace) }

func (k collection) get(c call) (any, error) {
	object, err := c.store.Get(c.Context(), k.Kind, c.namespaceOrDefault(), c.PathValue("name"))
	pkg, isPackage := object.(*v1.Package)
	if !isPackage || !c.flag("raw") {
		return object, err
	}
	literal := cmp.Or(pkg.Spec.Deployment, pkg.Spec.Source, &v1.Archive{}).Literal
	if len(literal) == 0 {
		return nil, wire.Errorf(http.StatusNotFound,
			"%s has no literal; %s has uploaded code by its checksum", Describe(pkg), archivePath)
	}
	setBinary(c.w)
	_, _ = c.w.Write(literal) // It fails only if the caller has left.
	return nil, nil
}

func (c call) flag(name string) bool {
	set, _ := strconv.ParseBool(c.URL.Query().Get(name))
	return set
}

func setBinary(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func (k collection) create(c call) (any, error) {
	if c.flag("force") {
		return k.write(c, c.store.ForceCreate)
	}
	return k.write(c, c.store.Create)
}

func (k collection) update(c call) (any, error) { return k.write(c, c.store.Update) }

func (k collection) delete(c call) (any, error) {
	return wire.None{}, c.store.Delete(c.Context(),
		k.New(c.namespaceOrDefault(), c.PathValue("name")), c.flag("force"))
}

func (k collection) write(c call, store func(context.Context, Object) error) (any, error) {
	limit := specs.DefaultLimits().SpecBytes
	body, err := io.ReadAll(io.LimitReader(c.Body, limit+1))
	if err != nil {
		return nil, wire.Errorf(http.StatusBadRequest, "read the request: %v", err)
	} else if int64(len(body)) > limit {
		return nil, wire.Errorf(http.StatusRequestEntityTooLarge,
			"the object is larger than the limit of %d bytes; upload code to %s", limit, archivePath)
	}
	name := c.PathValue("name")
	object := k.New(c.namespaceOrDefault(), name)
	decodeErr := specs.DecodeJSON(body, object)
	var problem string
	switch version, kind := object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind(); {
	case version != v1.GroupVersion.String() || kind != k.Name:
		problem = fmt.Sprintf(
			"%s holds only the kind %s of %s; send that, or convert Fission's objects with `gitfn migrate`",
			k.Path, k.Name, v1.GroupVersion)
	case decodeErr != nil:
		problem = decodeErr.Error()
	case name != "" && name != object.GetName(), c.namespace != "" && c.namespace != object.GetNamespace():
		problem = "the URL and the metadata name different objects; make them agree"
	}
	if problem != "" {
		return nil, wire.Errorf(http.StatusBadRequest, "%s", problem)
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), c.namespaceOrDefault()))
	var read struct {
		Metadata struct{ ResourceVersion string }
	}
	_ = json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &read) // DecodeJSON has reported any error.
	object.SetResourceVersion(read.Metadata.ResourceVersion)
	return metadataOf(object), store(c.Context(), object)
}

// admit refuses an object that needs a grant or an archive which its namespace lacks.
func (s *server) admit(ctx context.Context, object Object) error {
	if err := Invalid(s.Grants.Check(object, object.GetNamespace(), s.System)); err != nil {
		return err
	}
	if pkg, ok := object.(*v1.Package); ok {
		return s.claimUploads(ctx, pkg)
	}
	return nil
}
