package controlplane

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	generated "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"gitfn.dev/gitfn/deploy/controlplane/internal/builtin"
)

func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := generated.GetOpenAPIDefinitions(ref)
	maps.Copy(all, builtin.Definitions(ref))
	return all
}

var definitionNamer = sync.OnceValue(func() *openapi.DefinitionNamer {
	return openapi.NewDefinitionNamer(extensions.Scheme, scheme.Scheme)
})

func openAPIV3Config() *common.OpenAPIV3Config {
	config := genericserver.DefaultOpenAPIV3Config(definitions, definitionNamer())
	config.Info.Title, config.Info.Version = "gitfn", "v1"
	return config
}

// openAPI serves the documents that kubectl validates and explains with. They
// are large, and gitfn itself never reads them, so each version is built when
// it is asked for, and not at the start.
type openAPI struct {
	api  *genericserver.GenericAPIServer
	crds listers.CustomResourceDefinitionLister

	mu sync.Mutex
	// from holds the CRDs that v2 and v3 describe.
	from   []*apiextensionsv1.CustomResourceDefinition
	v2, v3 http.Handler
}

func (o *openAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handler, err := o.handler(r.URL.Path)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	handler.ServeHTTP(w, r)
}

func (o *openAPI) handler(urlPath string) (http.Handler, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	crds, err := o.crds.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	slices.SortFunc(crds, func(a, b *apiextensionsv1.CustomResourceDefinition) int {
		return strings.Compare(a.Name, b.Name)
	})
	if !slices.Equal(crds, o.from) {
		o.from, o.v2, o.v3 = crds, nil, nil
	}
	handler, build := &o.v3, o.buildV3
	if urlPath == "/openapi/v2" {
		handler, build = &o.v2, o.buildV2
	}
	if *handler == nil {
		*handler, err = build()
	}
	return *handler, err
}

func (o *openAPI) buildV2() (http.Handler, error) {
	var parts []*spec.Swagger
	for crd, version := range o.served {
		part, err := builder.BuildOpenAPIV2(crd, version, builder.Options{V2: true})
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	config := genericserver.DefaultOpenAPIConfig(definitions, definitionNamer())
	config.Info.Title, config.Info.Version = "gitfn", "v1"
	handler := mux.NewPathRecorderMux("openapi")
	service, static := routes.OpenAPI{Config: config}.InstallV2(o.api.Handler.GoRestfulContainer, handler)
	merged, err := builder.MergeSpecs(static, parts...)
	if err != nil {
		return nil, err
	}
	return handler, service.UpdateSpec(merged)
}

func (o *openAPI) buildV3() (http.Handler, error) {
	groups := map[string][]*spec3.OpenAPI{}
	for crd, version := range o.served {
		part, err := builder.BuildOpenAPIV3(crd, version, builder.Options{})
		if err != nil {
			return nil, err
		}
		group := path.Join("apis", crd.Spec.Group, version)
		groups[group] = append(groups[group], part)
	}
	handler := mux.NewPathRecorderMux("openapi")
	service := routes.OpenAPI{V3Config: openAPIV3Config()}.InstallV3(o.api.Handler.GoRestfulContainer, handler)
	for group, parts := range groups {
		merged, err := builder.MergeSpecsV3(parts...)
		if err != nil {
			return nil, err
		}
		service.UpdateGroupVersion(group, merged)
	}
	return handler, nil
}

// served yields each served version of each CRD.
func (o *openAPI) served(yield func(*apiextensionsv1.CustomResourceDefinition, string) bool) {
	for _, crd := range o.from {
		for _, version := range crd.Spec.Versions {
			if version.Served && !yield(crd, version.Name) {
				return
			}
		}
	}
}
