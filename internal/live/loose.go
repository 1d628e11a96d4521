package live

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Kinds returns the kinds that users write, each before those that refer to it.
func Kinds() []kube.Kind {
	return []kube.Kind{
		{Object: &v1.Environment{}, List: &v1.EnvironmentList{}},
		{Object: &v1.Package{}, List: &v1.PackageList{}},
		{Object: &v1.Function{}, List: &v1.FunctionList{}},
		{Object: &v1.HTTPTrigger{}, List: &v1.HTTPTriggerList{}},
		{Object: &v1.TimeTrigger{}, List: &v1.TimeTriggerList{}},
		{Object: &v1.KubernetesWatchTrigger{}, List: &v1.KubernetesWatchTriggerList{}},
		{Object: &v1.MessageQueueTrigger{}, List: &v1.MessageQueueTriggerList{}},
	}
}

// Verdict is what the view made of a loose object.
type Verdict struct {
	// Generation is that of the spec which was judged.
	Generation int64
	// Problem says why the object is left out. It is empty for a valid one.
	Problem string
}

// IsLoose reports whether an object lacks the repository label.
func IsLoose(object client.Object) bool {
	if object == nil {
		return false
	}
	_, mirrored := object.GetLabels()[v1.RepositoryLabel]
	return !mirrored
}

// affectsLoose tells the changes that can alter a State from the writes of the
// mirror and of statuses.
func affectsLoose(before, after client.Object) bool {
	if !IsLoose(before) || !IsLoose(after) {
		return IsLoose(before) || IsLoose(after)
	}
	if function, ok := after.(*v1.Function); ok && function.Status.Version != before.(*v1.Function).Status.Version {
		return true
	}
	if trigger, ok := after.(v1.Trigger); ok && !reflect.DeepEqual(trigger.CommonStatus().Pin, before.(v1.Trigger).CommonStatus().Pin) {
		return true
	}
	return before.GetGeneration() != after.GetGeneration() || before.GetUID() != after.GetUID()
}

// listLoose returns the loose objects by kind, and within a kind the oldest first.
func (b *builder) listLoose(ctx context.Context) ([]client.Object, error) {
	list := b.cluster.Cached
	if b.uncached {
		list = b.readSelected
	}
	var loose []client.Object
	for _, kind := range Kinds() {
		objects, err := list(ctx, kind, "!"+v1.RepositoryLabel)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(objects, byAge)
		loose = append(loose, objects...)
	}
	return loose, nil
}

func byAge(a, b client.Object) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		strings.Compare(a.GetNamespace(), b.GetNamespace()),
		strings.Compare(a.GetName(), b.GetName()),
	)
}

// addLoose fills in the loose Group, once the Channels are known. Each object
// comes after those that it refers to.
func (s *State) addLoose(objects []client.Object) {
	s.Loose, s.looseIndex, s.Verdicts = newGroup(), release.Index{}, map[specs.ObjectID]Verdict{}
	var routes []looseRoute
	indexes := s.Indexes()
	for _, object := range objects {
		id := release.ID(object)
		if s.Owner(id) != nil {
			continue
		}
		problem := cmp.Or(faultsOf(object), danglingOf(object, indexes))
		if problem == "" {
			problem = s.ungranted(object, indexes)
		}
		s.Verdicts[id] = Verdict{Generation: object.GetGeneration(), Problem: problem}
		if problem != "" {
			continue
		}
		s.looseIndex[id] = object
		if trigger, ok := object.(v1.Trigger); ok {
			object = Resolved(trigger)
		}
		switch object := object.(type) {
		case *v1.Environment:
			s.Loose.Environments[client.ObjectKeyFromObject(object)] = object
		case *v1.Function:
			definition := release.Define(object, indexes...)
			s.Wanted = append(s.Wanted, definition)
			// The reconciler names a version here once it has loaded. Until then the one before serves.
			if object.Status.Version != "" {
				s.Loose.addFunction(definition, object.Status.Version, "")
			}
			if trigger, _ := specs.RouteTrigger(object); trigger != nil { // Check has passed the route.
				routes = append(routes, looseRoute{object, trigger})
			}
		case *v1.HTTPTrigger:
			routes = append(routes, looseRoute{object, object})
		case *v1.TimeTrigger:
			s.Loose.TimeTriggers = append(s.Loose.TimeTriggers, object)
		case *v1.KubernetesWatchTrigger:
			s.Loose.WatchTriggers = append(s.Loose.WatchTriggers, object)
		case *v1.MessageQueueTrigger:
			s.Loose.QueueTriggers = append(s.Loose.QueueTriggers, object)
		}
	}
	s.addLooseRoutes(routes)
}

// looseRoute is a trigger, and the object that asks for it: itself or a Function.
type looseRoute struct {
	author  client.Object
	trigger *v1.HTTPTrigger
}

// addLooseRoutes gives each claim to a live Release, else to the oldest object,
// so that a new object cannot take over a route that works.
func (s *State) addLooseRoutes(routes []looseRoute) {
	slices.SortStableFunc(routes, func(a, b looseRoute) int { return byAge(a.author, b.author) })
	holders, gate := map[string]client.Object{}, looseGate{State: s}
	for _, r := range routes {
		claims := Claims(r.trigger)
		problem := s.conflictOf(r.author.GetNamespace(), claims, holders)
		if problem == "" {
			problem = gate.admit(r.trigger)
		}
		if problem != "" {
			s.Verdicts[release.ID(r.author)] = Verdict{Generation: r.author.GetGeneration(), Problem: problem}
			continue
		}
		for _, claim := range claims {
			holders[claim] = r.author
		}
		s.Loose.HTTPTriggers = append(s.Loose.HTTPTriggers, r.trigger)
	}
}

func (s *State) conflictOf(tenant string, claims []string, holders map[string]client.Object) string {
	for _, claim := range claims {
		holder := holders[claim]
		for _, channel := range s.Channels {
			if channel.Owned != nil && channel.Owned.Route(claim) != nil {
				holder = channel.Owned.Route(claim)
			}
		}
		if holder != nil {
			name := release.ID(holder).Kind + " " + client.ObjectKeyFromObject(holder).String()
			return fmt.Sprintf("the route %s belongs to %s; choose another", claim, s.NameFor(tenant, holder.GetNamespace(), name))
		}
	}
	return ""
}

// faultsOf says what is wrong with a loose object by itself.
func faultsOf(object client.Object) string {
	const noFiles = "a path needs a repository, and this object comes from none; use a Package with a literal or a url"
	faults := specs.Check(object)
	switch object := object.(type) {
	case *v1.Function:
		if object.Spec.Path != "" {
			faults = append(faults, specs.Fault{Field: "spec.path", Message: noFiles})
		}
	case *v1.Package:
		// With a checksum, it is a copy of a mirrored Package, whose archive is in storage.
		if archive := (release.Definition{Package: object}).Archive(); archive != nil && archive.Path != "" && archive.Checksum == nil {
			faults = append(faults, specs.Fault{Message: noFiles})
		}
	}
	return Describe(faults)
}

// Describe gives each fault of a loose object a line.
func Describe(faults []specs.Fault) string {
	lines := make([]string, len(faults))
	for i, fault := range faults {
		lines[i] = strings.TrimPrefix(fault.Field+": "+fault.Message, ": ")
	}
	return strings.Join(lines, "\n")
}

// danglingOf names what a loose object refers to in vain.
func danglingOf(object client.Object, indexes []release.Index) string {
	near := func(name string) types.NamespacedName {
		return types.NamespacedName{Namespace: object.GetNamespace(), Name: name}
	}
	switch object := object.(type) {
	case *v1.Package:
		return missing[v1.Environment]("Environment", v1.EnvironmentKey(object.Namespace, object.Spec.Environment), indexes)
	case *v1.Function:
		if definition := release.Define(object, indexes...); definition.Package != nil {
			return danglingOf(definition.Package, indexes)
		}
		return missing[v1.Package]("Package", near(object.Spec.Package), indexes)
	case v1.Trigger:
		// One function is enough, or a new weight could take a route that works away.
		var problem string
		for _, name := range object.Target().Names() {
			if problem = missing[v1.Function]("Function", near(name), indexes); problem == "" {
				break
			}
		}
		return problem
	}
	return ""
}

func missing[T any](kind string, key types.NamespacedName, indexes []release.Index) string {
	if release.Find[T](key, indexes...) != nil {
		return ""
	}
	return fmt.Sprintf("%s %s does not exist or is not valid; create it, or see its status", kind, key)
}
