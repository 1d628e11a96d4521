package nouns

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// form is how a flag is written. An empty value takes the field away.
type form int

const (
	text form = iota
	upperText
	number
	seconds
	millicores
	mebibytes
	toggle
	list // Repeatable, and split at commas.
	methods
	pairs
	paths // Repeatable.
	pair
	variables
	ignored
	ignoredSwitch
	refused
	refusedSwitch
)

// value records what a flag was given.
type value struct {
	option
	given []string
}

func (v *value) name() string   { return strings.Fields(v.names)[0] }
func (v *value) String() string { return "" }

func (v *value) Type() string {
	switch v.form {
	case number, millicores, mebibytes:
		return "int"
	case seconds:
		return "seconds"
	case toggle:
		return "bool"
	case list, methods, pairs, paths, pair, variables:
		return "strings"
	}
	return "string"
}

func (v *value) Set(given string) (err error) {
	items := []string{given}
	switch v.form {
	case refused, refusedSwitch:
		return errors.New("gitfn has no such setting: " + v.usage)
	case number, millicores, mebibytes:
		if _, err := strconv.ParseInt(given, 10, 32); err != nil && given != "" {
			return errors.New("write a whole number")
		}
	case toggle:
		_, err = strconv.ParseBool(given)
	case list, methods, pairs:
		items = strings.Split(given, ",")
	}
	for _, item := range items {
		if (v.form == pair || v.form == pairs || v.form == variables) && strings.Index(item, "=") < 1 {
			return errors.New("write KEY=value")
		}
	}
	v.given = append(v.given, items...)
	return err
}

func (v *value) apply(d draft) {
	last := v.given[len(v.given)-1]
	amount, notNumber := strconv.Atoi(last)
	units := map[form]string{seconds: "s", millicores: "m", mebibytes: "Mi"}
	switch {
	case v.form == pair || v.form == pairs:
		for _, item := range v.given {
			key, value, _ := strings.Cut(item, "=")
			d.set(v.field, value, key)
		}
	case v.form == variables:
		setVariables(d, v.field, v.given)
	case last == "":
		d.set(v.field, nil)
	case v.form == list:
		d.set(v.field, v.given)
	case v.form == methods:
		d.set(v.field, strings.Split(strings.ToUpper(strings.Join(v.given, ",")), ","))
	case v.form == upperText:
		d.set(v.field, strings.ToUpper(last))
	case v.form == toggle:
		on, _ := strconv.ParseBool(last) // Set has checked it.
		d.set(v.field, on)
	case v.form == number:
		d.set(v.field, amount)
	case notNumber == nil:
		d.set(v.field, last+units[v.form])
	default:
		d.set(v.field, last)
	}
}

// setVariables leaves alone those that are not given.
func setVariables(d draft, field string, given []string) {
	var items []*yaml.Node
	if old := d.get(field); old != nil {
		items = old.Content
	}
	for _, item := range given {
		name, value, _ := strings.Cut(item, "=")
		items = slices.DeleteFunc(items, func(old *yaml.Node) bool { return draft{root: old}.text("name") == name })
		if value != "" {
			items = append(items, nodeOf(v1.EnvVar{Name: name, Value: value}))
			items[len(items)-1].Style = yaml.FlowStyle
		}
	}
	if d.set(field, nil); len(items) > 0 {
		d.set(field, &yaml.Node{Kind: yaml.SequenceNode, Content: items})
	}
}

// Flags is what a create or an update was told about an object.
type Flags struct {
	kind   *kinds.Kind
	values map[*kinds.Kind][]*value
	// code holds the archives that the flags name, by field, once they have been placed.
	code map[string]*v1.Archive
	// Warnings gets a line for each thing that was not done as it was asked.
	Warnings io.Writer
}

// AddFlags adds those of a kind to a set.
func AddFlags(set *pflag.FlagSet, kind *kinds.Kind) *Flags {
	f, aliases := &Flags{kind: kind, values: map[*kinds.Kind][]*value{}}, map[string]string{"specdir": "path"}
	for kind, options := range optionsOf(kind) {
		for _, o := range options {
			v := &value{option: o}
			f.values[kind] = append(f.values[kind], v)
			help := o.usage
			if others := strings.Fields(o.names)[1:]; len(others) > 0 {
				help += " (also --" + strings.Join(others, ", --") + ")"
				for _, alias := range others {
					aliases[alias] = v.name()
				}
			}
			flag := set.VarPF(v, v.name(), "", help)
			flag.Hidden = o.form >= ignored
			if o.form == toggle || o.form == ignoredSwitch || o.form == refusedSwitch {
				flag.NoOptDefVal = "true"
			}
		}
	}
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if canonical, ok := aliases[name]; ok {
			name = canonical
		}
		return pflag.NormalizedName(name)
	})
	return f
}

func (f *Flags) warn(format string, args ...any) {
	fmt.Fprintf(f.Warnings, "warning: "+format+"\n", args...)
}

// all returns what a flag was given, or nil.
func (f *Flags) all(name string) []string {
	for _, values := range f.values {
		for _, v := range values {
			if v.name() == name {
				return v.given
			}
		}
	}
	return nil
}

func (f *Flags) last(name string) string {
	given := append([]string{""}, f.all(name)...)
	return given[len(given)-1]
}

// touches reports whether a flag was given that is for a kind.
func (f *Flags) touches(kind *kinds.Kind) bool {
	return slices.ContainsFunc(f.values[kind], func(v *value) bool { return v.given != nil && v.form < ignored })
}

// begin warns of the flags that do nothing, and refuses an update that has no other.
func (f *Flags) begin(update bool) error {
	given := false
	for _, kind := range kinds.All {
		for _, v := range f.values[kind] {
			if given = given || v.given != nil; v.given != nil && v.form >= ignored {
				f.warn("--%s does nothing here: %s", v.name(), v.usage)
			}
		}
	}
	if update && !given {
		return exit.Usagef("nothing to update; give a flag for what should change")
	}
	return nil
}

// apply edits a draft by the flags for its kind.
func (f *Flags) apply(d draft) error {
	if slices.ContainsFunc(f.values[d.kind], func(v *value) bool { return v.name() == "function" }) {
		if err := setTarget(f, d); err != nil {
			return err
		}
	}
	for _, v := range f.values[d.kind] {
		if v.given != nil && v.field != "" {
			v.apply(d)
		}
	}
	if step := byKind[d.kind].step; step != nil {
		return step(f, d)
	}
	return nil
}
