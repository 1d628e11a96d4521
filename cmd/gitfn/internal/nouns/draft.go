// Package nouns turns the flags of `gitfn function create` and its like into
// objects, and writes those to a server or into a repository's specs.
package nouns

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// draft is an object as YAML, so that an edit keeps the order and the comments of the rest.
// A field is a path with dots, such as spec.runtime.image.
type draft struct {
	kind *kinds.Kind
	root *yaml.Node
}

func newDraft(kind *kinds.Kind, namespace, name string) draft {
	d := draft{kind, &yaml.Node{Kind: yaml.MappingNode}}
	d.set("apiVersion", v1.GroupVersion.String())
	d.set("kind", kind.Name)
	d.set("metadata.name", name)
	d.set("metadata.namespace", namespace)
	d.get("metadata").Style = yaml.FlowStyle
	return d
}

func draftOf(object objects.Object) draft { return draft{kinds.Of(object), nodeOf(object)} }

// nodeOf returns a value by its JSON names, in their order.
func nodeOf(value any) *yaml.Node {
	encoded, _ := json.Marshal(value) // Only objects and their fields come here.
	tokens := json.NewDecoder(bytes.NewReader(encoded))
	tokens.UseNumber()
	var next func() *yaml.Node
	next = func() *yaml.Node {
		node := &yaml.Node{}
		switch token, _ := tokens.Token(); token := token.(type) {
		case json.Delim:
			for node.Kind = yaml.MappingNode; tokens.More(); {
				node.Content = append(node.Content, next())
			}
			_, _ = tokens.Token()
			if token == '[' {
				node.Kind = yaml.SequenceNode
			}
			if token == '[' &&
				!slices.ContainsFunc(node.Content, func(item *yaml.Node) bool {
					return item.Kind != yaml.ScalarNode
				}) {
				node.Style = yaml.FlowStyle
			}
		case json.Number:
			node.Kind, node.Value = yaml.ScalarNode, token.String()
		case string:
			node.SetString(token)
		default:
			_ = node.Encode(token) // A bool, or null.
		}
		return node
	}
	return next()
}

func child(mapping *yaml.Node, key string) (value *yaml.Node, index int) {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1], i
		}
	}
	return nil, -1
}

// get returns nil for a field that is not set.
func (d draft) get(field string) *yaml.Node {
	node := d.root
	for key := range strings.SplitSeq(field, ".") {
		node, _ = child(node, key)
	}
	return node
}

func (d draft) text(field string) string {
	if node := d.get(field); node != nil {
		return node.Value
	}
	return ""
}

// set removes the field if the value is nil, false or "". keys go below the field,
// and can have dots.
func (d draft) set(field string, value any, keys ...string) {
	node, isNode := value.(*yaml.Node)
	if !isNode && value != nil && value != false && value != "" {
		node = nodeOf(value)
	}
	put(d.root, append(strings.Split(field, "."), keys...), node)
}

func put(mapping *yaml.Node, keys []string, value *yaml.Node) {
	old, i := child(mapping, keys[0])
	if len(keys) > 1 {
		inner := old
		if old == nil || old.Kind != yaml.MappingNode {
			inner = &yaml.Node{Kind: yaml.MappingNode}
		}
		put(inner, keys[1:], value)
		if value = inner; len(inner.Content) == 0 {
			value = nil
		}
	}
	switch {
	case old == nil && value != nil:
		mapping.Content = append(mapping.Content, nodeOf(keys[0]), value)
	case value != nil:
		value.LineComment, mapping.Content[i+1] = old.LineComment, value
	case old != nil:
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}

// object decodes the draft, and checks it by itself.
func (d draft) object() (objects.Object, error) {
	var plain any
	if err := d.root.Decode(&plain); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(plain)
	if err != nil {
		return nil, err
	}
	object := d.kind.New("", "")
	if err := specs.DecodeJSON(encoded, object); err != nil {
		return nil, err
	}
	object.SetResourceVersion(d.text("metadata.resourceVersion"))
	if err := objects.Invalid(specs.Check(object)); err != nil {
		return nil, errors.New(err.Error())
	}
	return object, nil
}

func (d draft) yaml() (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(d.root), encoder.Close())
	return text.String(), err
}
