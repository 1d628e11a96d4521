package crds

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gitfn.dev/gitfn/specs/v1"
)

type tree = map[string]any

const (
	variable = `\$\{`
	// The loader also accepts YAML 1.1's yes, no, on and off, in any case. A pattern in a JSON
	// Schema has no flag to ignore case, so each letter is spelt twice.
	boolean = `^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$`
)

// EditorSchema returns one JSON Schema that editors can apply to any YAML document. It checks
// only documents of gitfn.dev, and accepts everything that the loader accepts. A commit that
// passes it can still be rejected, since the loader checks much more.
func EditorSchema() ([]byte, error) {
	kinds, err := Fields()
	if err != nil {
		return nil, err
	}
	definitions, byKind := tree{"metadata": metadata()}, []tree{}
	for _, kind := range Written {
		object := loosen(kind, kinds[kind])
		properties := object["properties"].(tree)
		properties["apiVersion"], properties["kind"], properties["status"] = tree{}, tree{}, tree{}
		properties["metadata"] = tree{"$ref": "#/definitions/metadata"}
		if kind == "Repository" { // `gitfn up` can supply the url.
			delete(object, "required")
			delete(properties["spec"].(tree), "required")
		}
		definitions[kind] = object
		byKind = append(byKind, tree{"if": has("kind", kind), "then": tree{"$ref": "#/definitions/" + kind}})
	}
	text, err := json.MarshalIndent(tree{
		"$schema":    "http://json-schema.org/draft-07/schema#",
		"$comment":   "Written by `gitfn schema`. Write it again after an upgrade.",
		"title":      "gitfn",
		"properties": tree{"apiVersion": tree{"anyOf": []tree{{"const": v1.GroupVersion.String()}, {}}}},
		"if":         has("apiVersion", v1.GroupVersion.String()),
		"then": tree{
			"required": []string{"kind"}, "properties": tree{"kind": tree{"enum": Written}}, "allOf": byKind,
		},
		"definitions": definitions,
	}, "", "\t")
	return append(text, '\n'), err
}

func has(name, value string) tree {
	return tree{"type": "object", "required": []string{name}, "properties": tree{name: tree{"const": value}}}
}

func metadata() tree {
	properties := tree{}
	for field := range reflect.TypeFor[metav1.ObjectMeta]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		properties[name] = tree{"doNotSuggest": true} // A server sets it, and the loader ignores it.
	}
	texts := tree{"type": []string{"object", "null"}, "additionalProperties": loosen("", Field{Type: "string"})}
	properties["labels"], properties["annotations"] = texts, texts
	properties["name"] = loosen("", Field{Type: "string"})
	properties["namespace"] = loosen("", Field{Type: "string", Description: "Default: the Repository's."})
	return tree{"type": "object", "properties": properties, "additionalProperties": false, "required": []string{"name"}}
}

// loosen turns a field's schema for the API server into the more lenient one of the loader. The
// loader expands variables, converts a scalar to the type that it needs, and treats null, "" and
// 0 as unset.
func loosen(name string, field Field) tree {
	schema := tree{}
	if meaning := Meaning(name, field); meaning != "" {
		schema["description"] = meaning
	}
	types := []string{field.Type}
	textLike := func(pattern, want string) {
		// Without patternErrorMessage, yaml-language-server would show users the pattern itself.
		schema["pattern"], schema["patternErrorMessage"] = pattern+"|"+variable, "Expected "+want+"."
	}
	switch values := Values(field); {
	case field.XIntOrString:
		types = []string{"string", "number"}
		textLike(field.Pattern, "a quantity such as 256Mi or 500m")
	case field.Type == "":
		return schema
	case field.Type == "array":
		schema["items"] = loosen("", Item(field))
	case field.Type == "object" && field.AdditionalProperties != nil:
		schema["additionalProperties"] = loosen("", *field.AdditionalProperties.Schema)
	case field.Type == "object" && len(field.Properties) > 0:
		properties := tree{}
		for name, inner := range field.Properties {
			properties[name] = loosen(name, inner)
		}
		if schema["properties"], schema["additionalProperties"] = properties, false; len(field.Required) > 0 {
			schema["required"] = field.Required
		}
	case field.Type == "integer":
		types = append(types, "string")
		textLike(`^[+-]?[0-9]+$`, "a whole number")
		if field.Minimum != nil {
			schema["minimum"] = min(*field.Minimum, 0)
		}
		if field.Maximum != nil {
			schema["maximum"] = *field.Maximum
		}
	case field.Type == "boolean":
		types = append(types, "string")
		textLike(boolean, "true or false")
	case len(values) > 0:
		// Editors offer the values of an enum, and not those of a pattern.
		textLike("^("+strings.Join(values, "|")+"|)$", "one of "+strings.Join(values, ", "))
		schema["anyOf"] = []tree{{"enum": values}, {}}
	case strings.Contains(field.Pattern, "(ms|s|m|h)"):
		textLike(field.Pattern+"|^$", "a duration such as 30s or 1h30m")
	case field.Pattern != "":
		types = append(types, "number", "boolean")
		textLike(field.Pattern+"|^$", "a text that matches "+field.Pattern)
	case field.Type == "string":
		types = append(types, "number", "boolean")
	}
	schema["type"] = slices.Concat(types, []string{"null"})
	return schema
}
