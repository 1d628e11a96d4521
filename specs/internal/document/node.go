package document

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries with << resolved: its own keys win, and then
// those of the earlier merge. A key that it has twice itself comes twice.
func pairs(mapping *yaml.Node) []pair {
	var own, merged []pair
	for entry := range slices.Chunk(mapping.Content, 2) {
		p := pair{dealias(entry[0]), dealias(entry[1])}
		sources := []*yaml.Node{p.value}
		if p.value.Kind == yaml.SequenceNode {
			sources = p.value.Content
		}
		if p.key.Tag != "!!merge" ||
			slices.ContainsFunc(sources, func(n *yaml.Node) bool { return dealias(n).Kind != yaml.MappingNode }) {
			own = append(own, p)
			continue
		}
		for _, source := range sources {
			merged = append(merged, pairs(dealias(source))...)
		}
	}
	if merged == nil {
		return own
	}
	taken := map[string]bool{}
	for _, p := range own {
		taken[p.key.Value] = true
	}
	for _, p := range merged {
		if !taken[p.key.Value] {
			own, taken[p.key.Value] = append(own, p), true
		}
	}
	return own
}

func get(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if node == nil || dealias(node).Kind != yaml.MappingNode {
			return nil
		}
		entries := pairs(dealias(node))
		i := slices.IndexFunc(entries, func(p pair) bool { return strings.EqualFold(p.key.Value, key) })
		if i < 0 {
			return nil
		}
		node = entries[i].value
	}
	return node
}

func value(node *yaml.Node) string {
	if node == nil || isNull(node) {
		return ""
	}
	return node.Value
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// isBlank says whether a node holds only what a program writes for an unset field.
func isBlank(node *yaml.Node) bool {
	switch node = dealias(node); node.Kind {
	case yaml.MappingNode:
		return !slices.ContainsFunc(pairs(node), func(p pair) bool { return !isBlank(p.value) })
	case yaml.SequenceNode:
		return len(node.Content) == 0
	default:
		return slices.Contains([]string{"", "0", "false"}, value(node))
	}
}

// IsPlainSecret says whether the document is a Secret whose values anyone can
// read: neither encrypted by SOPS, nor a template of another tool's.
func (d Document) IsPlainSecret() bool {
	if d.Dialect != Kubernetes || d.Kind != "Secret" || d.Sealed() {
		return false
	}
	plain := false
	for _, key := range []string{"data", "stringData"} {
		if data := d.Get(key); data != nil && data.Kind == yaml.MappingNode {
			for _, p := range pairs(data) {
				if p.value.Kind != yaml.ScalarNode || strings.Contains(p.value.Value, "{{") {
					return false
				}
				plain = plain || value(p.value) != ""
			}
		}
	}
	return plain
}
