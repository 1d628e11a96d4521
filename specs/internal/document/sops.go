package document

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Leaf is a single value, and the keys that lead to it.
type Leaf struct {
	Path []string
	// Text is the value as SOPS hashes it.
	Text string
	Line int
}

// Sealed says whether SOPS has written the document.
func (d Document) Sealed() bool { return d.Get("sops", "mac") != nil }

// looksSealed says whether text that does not parse is from SOPS. If an encrypted Secret were
// skipped after a bad merge, its functions would get the installation's Secret of that name.
func looksSealed(text string) bool {
	return strings.Contains(text, "ENC[AES256_GCM,") && !strings.Contains(text, "{{") &&
		slices.ContainsFunc(values(kindLine, text), func(kind string) bool {
			return kind == "Secret" || kind == "ENC"
		})
}

// Text returns the single value under a chain of keys, or "".
func (d Document) Text(keys ...string) string { return value(d.Get(keys...)) }

// AgeKeys returns the age recipients of a sealed document, and its data key as encrypted to each.
func (d Document) AgeKeys() (recipients, keys []string) {
	if list := d.Get("sops", "age"); list != nil {
		for _, item := range list.Content {
			recipients = append(recipients, value(get(item, "recipient")))
			keys = append(keys, value(get(item, "enc")))
		}
	}
	return recipients, keys
}

// Unseal takes SOPS's own entry out of the document, and returns the other values in
// the order that SOPS walks them.
func (d Document) Unseal() []Leaf {
	root := dealias(d.Node.Content[0])
	for i := 0; i < len(root.Content); i += 2 {
		if root.Content[i].Value == "sops" {
			root.Content = slices.Delete(root.Content, i, i+2)
			break
		}
	}
	return leaves(nil, root, nil)
}

func leaves(found []Leaf, node *yaml.Node, path []string) []Leaf {
	switch node = dealias(node); {
	case node.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(node.Content, 2) {
			found = leaves(found, entry[1], append(slices.Clip(path), dealias(entry[0]).Value))
		}
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			found = leaves(found, item, path)
		}
	case !isNull(node):
		found = append(found, Leaf{path, hashed(node), node.Line})
	}
	return found
}

func hashed(node *yaml.Node) string {
	var decoded any
	_ = node.Decode(&decoded) // A value that does not decode is taken as it was written.
	switch typed := decoded.(type) {
	case string:
		return typed
	case int:
		return strconv.Itoa(typed)
	case float64:
		return strconv.FormatFloat(typed, 'f', -1, 64)
	case time.Time:
		return typed.Format(time.RFC3339Nano)
	case bool:
		if typed {
			return "True"
		}
		return "False"
	}
	return node.Value
}
