package nouns

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/specs/kinds"
	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// shortPackage pairs each field of a Function's short form with the Package's that it stands for.
var shortPackage = [][2]string{
	{"spec.environment", "spec.environment"}, {"spec.path", source + ".path"},
	{"spec.include", source + ".include"},
}

// functionDrafts applies the flags to a Function in the specs. Its code and its route go
// into its short forms where those can say it, and else into documents of their own.
func functionDrafts(f *Flags, function draft, update bool) ([]draft, error) {
	namespace, name := function.text("metadata.namespace"), function.text("metadata.name")
	drafts := []draft{function}
	if f.last("pkgname") != "" && !f.hasCode() {
		setShortPackage(function, newDraft(kinds.Package, "", name))
	}
	if f.needsPackage(update) {
		if update && function.get("spec.package") != nil && f.last("pkgname") == "" {
			return nil, errors.New(
				"the function's code is in a Package of its own; change that with `gitfn package update --spec`")
		}
		pkg := newDraft(kinds.Package, namespace, cmp.Or(f.last("pkgname"), name))
		for _, fields := range shortPackage {
			pkg.set(fields[1], function.get(fields[0]))
		}
		if err := f.apply(pkg); err != nil {
			return nil, err
		}
		long := f.last("pkgname") != "" || pkg.get(source+".path") == nil ||
			slices.ContainsFunc([]string{deployment, source + ".checksum", "spec.buildCommand"},
				func(field string) bool { return pkg.get(field) != nil })
		if long {
			setShortPackage(function, newDraft(kinds.Package, "", name))
			function.set("spec.package", pkg.text("metadata.name"))
			drafts = slices.Insert(drafts, 0, pkg)
		} else {
			setShortPackage(function, pkg)
		}
	}
	if f.touches(kinds.HTTPTrigger) {
		trigger := &v1.HTTPTrigger{}
		// Without one that parses, the flags say it all.
		trigger.Spec, _ = route.ParseShort(function.text("spec.route"))
		trigger.Spec.FunctionRef.Name = name
		d := newDraft(kinds.HTTPTrigger, namespace, name)
		d.set("spec", trigger.Spec)
		if err := f.apply(d); err != nil {
			return nil, err
		}
		object, err := d.object()
		if err != nil {
			return nil, err
		}
		short := shortRoute(object.(*v1.HTTPTrigger).Spec)
		if function.set("spec.route", short); short == "" {
			drafts = append(drafts, d)
		}
	}
	return drafts, f.apply(function)
}

func setShortPackage(function, pkg draft) {
	for _, fields := range shortPackage {
		function.set(fields[0], pkg.get(fields[1]))
	}
}

// shortRoute returns "" for a route that has no short form.
func shortRoute(spec v1.HTTPTriggerSpec) string {
	if spec.KeepPrefix || strings.HasSuffix(spec.Path, "/*") {
		return ""
	}
	return strings.Join(api.RouteMethods(&spec), ",") + " " + spec.Host + api.RoutePath(&spec)
}
