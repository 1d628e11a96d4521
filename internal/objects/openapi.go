package objects

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

type tree = map[string]any

var (
	text  = tree{"type": "string"}
	texts = tree{"type": "object", "additionalProperties": text}

	queries = map[string]string{
		"namespace": "Default: every namespace for a list of objects, else the object's own, else default.",
		"id":        "The archive's SHA-256, as the upload returned it.",
		"raw":       "With 1, the answer is the Package's literal.",
		"force":     "With true, an Environment or a Package is deleted although it is in use, and an object is created although its route is taken.",
	}
)

func record(properties tree) tree { return tree{"type": "object", "properties": properties} }

// describe returns the OpenAPI description, from the routes and the CRDs that are in force.
func (s *server) describe(c call) (any, error) {
	schemas := tree{
		"Metadata": record(tree{
			"name": text, "namespace": text, "labels": texts, "annotations": texts,
			"resourceVersion": text, "uid": text, "generation": tree{"type": "integer"},
		}),
		"Error":  record(tree{"status": tree{"type": "integer"}, "error": text}),
		"Upload": record(tree{fileField: tree{"type": "string", "format": "binary"}}),
		"Uploaded": record(tree{
			"id":      text,
			"archive": tree{"type": "object", "description": "The source or the deployment for a Package."},
		}),
		"Download": tree{"type": "string", "format": "binary"},
		"Nothing":  record(tree{}), "Description": record(tree{}),
	}
	cluster, err := dynamic.NewForConfig(s.REST)
	if err != nil {
		return nil, err
	}
	crds := cluster.Resource(schema.GroupVersionResource{
		Group:    "apiextensions.k8s.io",
		Version:  "v1",
		Resource: "customresourcedefinitions",
	})
	for _, kind := range kinds.All {
		crd, err := crds.Get(c.Context(), kind.Resource+"."+v1.GroupVersion.Group, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s: %w", kind.Name, err)
		}
		// The API server sees to it that there is one.
		versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
		described, _, _ := unstructured.NestedMap(versions[0].(tree), "schema", "openAPIV3Schema")
		if err := unstructured.SetNestedMap(described, ref("Metadata"), "properties", "metadata"); err != nil {
			return nil, err
		}
		schemas[kind.Name] = described
	}
	paths := map[string]tree{}
	for _, r := range s.routes() {
		if paths[r.path] == nil {
			paths[r.path] = tree{}
		}
		paths[r.path][strings.ToLower(r.method)] = r.describe()
	}
	return tree{
		"openapi": "3.0.3", "info": tree{"title": "gitfn", "version": "2"}, "paths": paths,
		"security": []tree{{"token": []string{}}},
		"components": tree{
			"schemas":         schemas,
			"securitySchemes": tree{"token": tree{"type": "http", "scheme": "bearer"}},
		},
	}, nil
}

func (r route) describe() tree {
	parameters := []tree{}
	if strings.HasSuffix(r.path, "{name}") {
		parameters = append(parameters, tree{"name": "name", "in": "path", "required": true, "schema": text})
	}
	for _, name := range r.query {
		parameters = append(parameters, tree{
			"name":        name,
			"in":          "query",
			"description": queries[name],
			"schema":      text,
		})
	}
	if r.in == "Upload" {
		parameters = append(parameters, tree{
			"name":     sizeHeader,
			"in":       "header",
			"required": true,
			"schema":   tree{"type": "integer"},
		})
	}
	operation := tree{"summary": r.summary, "parameters": parameters, "responses": tree{
		strconv.Itoa(r.status): tree{"description": "Done.", "content": body(r.out)},
		"default":              tree{"description": "The cause, and the fix.", "content": body("Error")},
	}}
	if r.in != "" {
		operation["requestBody"] = tree{"required": true, "content": body(r.in)}
	}
	return operation
}

func body(name string) tree {
	list := func(item tree) tree { return tree{"schema": tree{"type": "array", "items": item}} }
	switch item, isList := strings.CutPrefix(name, "[]"); {
	case isList:
		return tree{"application/json": list(ref(item))}
	case name == "Upload":
		return tree{"multipart/form-data": tree{"schema": ref(name)}}
	case name == "Download":
		return tree{"application/octet-stream": tree{"schema": ref(name)}, "application/json": list(text)}
	}
	return tree{"application/json": tree{"schema": ref(name)}}
}

func ref(name string) tree { return tree{"$ref": "#/components/schemas/" + name} }
