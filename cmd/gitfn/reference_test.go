package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	diff "github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"

	"gitfn.dev/gitfn/deploy/crds"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var update = flag.Bool("update", false, "write the references, as `make generate` does")

// The references are written by a test, which can see the commands and adds nothing to the binary.
func TestReferencesAreCurrent(t *testing.T) {
	t.Setenv("GITFN_DATA", "") // It is a flag's default.
	for path, want := range map[string]string{
		"../../docs/cli.md":    commandReference(),
		"../../docs/fields.md": fieldReference(t),
	} {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s is stale; run `make generate`\n%s", path, diff.Diff(string(got), want))
		}
	}
}

var codeOrSpecial = regexp.MustCompile("`[^`]*`|[*<$]")

// markdown keeps help text from being read as markup.
func markdown(text string) string {
	return codeOrSpecial.ReplaceAllStringFunc(text, func(found string) string {
		if len(found) == 1 {
			return `\` + found
		}
		return found
	})
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(markdown(cell), "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func ticked(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

const commandsIntro = `# Commands

<!-- make generate writes this page from the commands' help, in cmd/gitfn. -->

` + "`gitfn COMMAND --help`" + ` prints the same. Exit codes: 0 done, 1 rejected or failed, 2 wrong usage, 3 timed out.
Progress goes to standard error: one line that is redrawn on a terminal, and plain lines otherwise.
Of the commands for objects outside git, a flag that names no verb is for create and update.

| For | Commands |
| --- | --- |
`

var (
	firstNoun = kinds.All[0].Nouns[0]
	nounVerbs = []string{"create", "get", "list", "update", "delete"}
)

func isNoun(cmd *cobra.Command) bool {
	return slices.ContainsFunc(kinds.All, func(kind *kinds.Kind) bool { return kind.Nouns[0] == cmd.Name() })
}

func commandReference() string {
	root := rootCommand()
	page := commandsIntro
	for _, group := range root.Groups() {
		var links []string
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				links = append(links, fmt.Sprintf("[%s](#%[1]s)", cmd.Name()))
			}
		}
		page += row(group.ID, strings.Join(links, ", "))
	}
	client, described := &cobra.Command{Use: "client"}, map[string]string{}
	addTargetFlags(client)
	page += "\n## Client flags\n\nThese [find the server](deploying.md#finding-the-server).\n" + flagTable(
		"[client flags](#client-flags)", []*cobra.Command{client}, described)
	for _, top := range root.Commands() {
		commands := top.Commands()
		page += "\n## " + top.Name() + "\n\n"
		if len(commands) == 0 {
			commands = []*cobra.Command{top}
			page += "`gitfn " + top.Use + "`\n\n"
		}
		page += markdown(cmp.Or(top.Long, top.Short+"."))
		if len(top.Aliases) > 0 {
			page += " Also " + ticked(top.Aliases) + "."
		}
		page += "\n"
		if top.HasSubCommands() {
			var rows string
			for _, cmd := range commands {
				if isNoun(top) && top.Name() != firstNoun && slices.Contains(nounVerbs, cmd.Name()) {
					continue
				}
				does := strings.Join(strings.Fields(cmd.Long), " ")
				if verb, _, _ := strings.Cut(cmd.Short, " "); !strings.HasPrefix(does, verb) {
					does = strings.TrimSpace(cmd.Short + ". " + does)
				}
				rows += row("`"+cmd.Use+"`", does)
			}
			if isNoun(top) && top.Name() != firstNoun {
				page += fmt.Sprintf("It has the verbs of [%s](#%[1]s).\n", firstNoun)
			}
			if rows != "" {
				page += "\n| Command | Does |\n| --- | --- |\n" + rows
			}
		}
		page += "\n```sh" + strings.ReplaceAll("\n"+top.Example, "\n  ", "\n") + "\n```\n"
		page += flagTable(fmt.Sprintf("[%s](#%[1]s)", top.Name()), commands, described)
	}
	return page
}

// flagTable lists the flags of a command, or of its subcommands. described has a link for each
// flag that is on the page already, which is then only named.
func flagTable(link string, commands []*cobra.Command, described map[string]string) string {
	type entry struct{ name, written, meaning string }
	var entries []entry
	users := map[entry][]string{}
	for _, cmd := range commands {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, meaning := pflag.UnquoteUsage(f)
			e := entry{"--" + f.Name, strings.TrimSpace("--" + f.Name + " " + value), meaning}
			if f.Shorthand != "" {
				e.written = "-" + f.Shorthand + ", " + e.written
			}
			if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
				e.meaning += " (default " + f.DefValue + ")"
			}
			if users[e] == nil && !f.Hidden {
				entries = append(entries, e)
			}
			users[e] = append(users[e], cmd.Name())
		})
	}
	var table, rest string
	var links []string
	repeated := map[string][]string{}
	for _, e := range entries {
		if e.name == "--output" {
			rest += " `-o json` is for scripts."
			continue
		} else if earlier := described[e.written+e.meaning]; earlier != "" {
			if repeated[earlier] == nil {
				links = append(links, earlier)
			}
			repeated[earlier] = append(repeated[earlier], e.name)
			continue
		}
		described[e.written+e.meaning] = link
		if len(users[e]) < len(commands) && !slices.Equal(users[e], []string{"create", "update"}) {
			e.meaning = ticked(users[e]) + ": " + e.meaning
		}
		table += row("`"+e.written+"`", e.meaning)
	}
	for _, earlier := range links {
		if strings.HasPrefix(earlier, "[client") && len(repeated[earlier]) > 2 {
			rest += " Takes the " + earlier + "."
		} else {
			rest += " Takes " + ticked(slices.Compact(
				slices.Sorted(slices.Values(repeated[earlier])))) + " as " + earlier + " does."
		}
	}
	if table != "" {
		table = "\n| Flag | Meaning |\n| --- | --- |\n" + table
	}
	if rest != "" {
		table += "\n" + rest[1:] + "\n"
	}
	return table
}

const fieldsIntro = `# Fields

<!-- make generate writes this page from the comments in specs/v1. -->

Every field under ` + "`spec`, for `apiVersion: gitfn.dev/v1`" + `. [Specs](specs.md) has the metadata, the variables and how files are read.
A duration is written like 500ms, 30s or 1h30m. A reference to a Secret or a ConfigMap may be missing if its optional is true.

`

var guides = map[string]string{
	"Function":               "[functions](functions.md), [configuration](configuration.md), [scaling](scaling.md) and [checks](rollouts.md#checks)",
	"Environment":            "[scaling](scaling.md), [builds](builds.md) and [Fission's images](fission.md)",
	"Package":                "[archives](specs.md#archives) and [builds](builds.md)",
	"HTTPTrigger":            "[HTTP](http.md), [guards](guards.md) and [pins](triggers.md#pins)",
	"TimeTrigger":            "[timers](timers.md)",
	"KubernetesWatchTrigger": "[triggers](triggers.md)",
	"MessageQueueTrigger":    "[queues](queues.md)",
	"Repository":             "[deploying](deploying.md#the-repository), [sources](sources.md), [git hosts](forges.md), [previews](previews.md) and [canaries](rollouts.md#canaries)",
}

// declared returns a struct's fields in the order of the code, which a CRD loses,
// with their names in YAML.
func declared(t reflect.Type) (fields []reflect.StructField) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if field.Name, _, _ = strings.Cut(field.Tag.Get("json"), ","); field.Name != "" && field.Name != "-" {
			fields = append(fields, field)
		}
	}
	return fields
}

func fieldReference(t *testing.T) string {
	kinds, err := crds.Fields()
	if err != nil {
		t.Fatal(err)
	}
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var links []string
	var sections string
	described := map[string]string{}
	isFunction := func(kind string) bool { return kind == "Function" } // Most readers come for it.
	for _, kind := range append([]string{"Function"},
		slices.DeleteFunc(slices.Clone(crds.Written), isFunction)...) {
		link := fmt.Sprintf("[%s](#%s)", kind, strings.ToLower(kind))
		links = append(links, link)
		sections += fmt.Sprintf("\n## %s\n\n%s See %s.\n\n", kind,
			markdown(crds.Meaning(kind, kinds[kind])), guides[kind])
		sections += "| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |\n"
		spec, _ := scheme.KnownTypes(v1.GroupVersion)[kind].FieldByName("Spec")
		for _, field := range declared(spec.Type) {
			sections += fieldRows(link, "", field, kinds[kind].Properties["spec"], described)
		}
	}
	return fieldsIntro + strings.Join(links, ", ") + "\n" + sections
}

var defaultSentence = regexp.MustCompile(`(?:^| )Default:? (.*?)\.(?: |$)`)

// fieldRows returns the row of one of parent's fields, and those of what is in it.
// Inner fields that are on the page already, which described has the place of, or
// that need no words, are only named.
func fieldRows(
	link, prefix string, declaration reflect.StructField, parent crds.Field, described map[string]string,
) string {
	key := func(name string, field crds.Field) string {
		encoded, _ := json.Marshal(field) // It was decoded from JSON.
		return name + string(encoded)
	}
	name := declaration.Name
	field := parent.Properties[name]
	item, path, meaning, byDefault := crds.Item(field), prefix+name, crds.Meaning(name, field), ""
	described[key(name, field)] = cmp.Or(described[key(name, field)],
		strings.TrimSuffix(link+" `"+strings.TrimSuffix(prefix, ".")+"`", " ``"))
	if found := defaultSentence.FindStringSubmatch(meaning); found != nil {
		byDefault, meaning = found[1], strings.TrimSpace(strings.Replace(meaning, found[0], " ", 1))
	} else if slices.Contains(parent.Required, name) {
		byDefault = "required"
	}
	if field.Items != nil {
		prefix = path + "[]."
	} else {
		prefix = path + "."
	}
	var inner string
	named := map[string][]string{}
	for _, declaration := range declared(declaration.Type) {
		name := declaration.Name
		child := item.Properties[name]
		if name == "optional" || child.Description == "" && len(child.Properties)+len(child.Enum) == 0 {
			named[""] = append(named[""], name)
		} else if place := described[key(name, child)]; place != "" {
			named[", as in "+place] = append(named[", as in "+place], name)
		} else {
			inner += fieldRows(link, prefix, declaration, item, described)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(named)) {
		meaning += " Has " + ticked(named[place]) + place + "."
	}
	return row("`"+path+"`", typeOf(field), byDefault, strings.TrimSpace(meaning)) + inner
}

func typeOf(field crds.Field) string {
	switch {
	case field.Items != nil:
		text := "list of " + typeOf(crds.Item(field))
		if field.MaxItems != nil {
			text += fmt.Sprintf("; at most %d", *field.MaxItems)
		}
		return text
	case field.AdditionalProperties != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case len(field.Enum) > 0:
		return ticked(crds.Values(field))
	case field.XIntOrString:
		return "quantity"
	case strings.Contains(field.Pattern, "(ms|s|m|h)"):
		return "duration"
	case field.Minimum != nil && field.Maximum != nil:
		return fmt.Sprintf("%.0f to %.0f", *field.Minimum, *field.Maximum)
	case field.Minimum != nil:
		return fmt.Sprintf("%.0f or more", *field.Minimum)
	}
	return cmp.Or(field.Type, "text or object")
}
