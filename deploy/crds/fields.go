package crds

import (
	"encoding/json"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"gitfn.dev/gitfn/specs/kinds"
)

// Field is the schema of an object, or of a part of one.
type Field = apiextensionsv1.JSONSchemaProps

// Written lists the kinds that people write. gitfn writes the others.
var Written = append(kinds.Names(), "Repository")

// Fields returns the schema of each of the Written kinds.
func Fields() (map[string]Field, error) {
	all, err := All()
	schemas := map[string]Field{}
	for _, crd := range all {
		if kind := crd.Spec.Names.Kind; slices.Contains(Written, kind) {
			schemas[kind] = *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		}
	}
	return schemas, err
}

// Item returns the schema of a list's items. Any other field is returned as it is.
func Item(field Field) Field {
	if field.Items != nil {
		return *field.Items.Schema
	}
	return field
}

// Values returns the allowed values of an enum, or of a list of enums.
func Values(field Field) (values []string) {
	for _, raw := range Item(field).Enum {
		var value string
		if json.Unmarshal(raw.Raw, &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

// Meaning returns a field's description on one line, less the Go name that it starts with.
func Meaning(name string, field Field) string {
	words := strings.Fields(field.Description)
	if len(words) > 2 && strings.EqualFold(words[0], name) {
		if words = words[1:]; words[0] == "is" || words[0] == "are" {
			words = words[1:]
		}
		words[0] = strings.ToUpper(words[0][:1]) + words[0][1:]
	}
	return strings.Join(words, " ")
}
