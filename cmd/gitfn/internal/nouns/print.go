package nouns

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"go.yaml.in/yaml/v3"

	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// PrintYAML prints an object whole.
func PrintYAML(w io.Writer, object objects.Object) error {
	text, err := draftOf(object).yaml()
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

// PrintTable prints a line for each object.
func PrintTable(w io.Writer, kind *kinds.Kind, all []objects.Object) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(console.Line(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	head := []string{"NAME", "NAMESPACE"}
	for _, column := range kind.Columns {
		head = append(head, strings.ToUpper(strings.TrimSuffix(column[strings.LastIndex(column, ".")+1:], "Ref")))
	}
	row(append(head, "STATE", "FILE")...)
	for _, object := range all {
		d, cells := draftOf(object), []string{object.GetName(), object.GetNamespace()}
		for _, column := range kind.Columns {
			cells = append(cells, brief(d.get("spec."+column)))
		}
		state, file := "Pending", ""
		if ready := objects.Readiness(object); ready != nil {
			state = ready.Reason
		}
		if !live.IsLoose(object) {
			file = object.GetAnnotations()[v1.FileAnnotation]
		}
		row(append(cells, state, file)...)
	}
	return table.Flush()
}

// brief returns a value on one line, such as GET,POST or hello,revision=v1.
func brief(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	var items []string
	for i, item := range node.Content {
		switch {
		case node.Kind == yaml.SequenceNode:
			items = append(items, brief(item))
		case i%2 == 0:
		case item.Kind != yaml.ScalarNode || node.Content[i-1].Value == "name":
			items = append(items, brief(item))
		default:
			items = append(items, node.Content[i-1].Value+"="+item.Value)
		}
	}
	return node.Value + strings.Join(items, ",")
}
