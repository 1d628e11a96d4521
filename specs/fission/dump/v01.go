package dump

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// version names an object of v0.1. A function has a uid for each of its versions.
type version struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// v01Item has the fields of all of v0.1's kinds.
type v01Item struct {
	Metadata, Environment, Function version

	Code, RunContainerImageURL, URLPattern, Method, Cron string
	MessageQueueType, Topic, RespTopic                   string
	Namespace, ObjType, LabelSelector, FieldSelector     string
}

type object = map[string]any

func (d *Dump) add(kind, name string, spec Fields) *Object {
	o := &Object{Kind: kind, Metadata: Metadata{Name: name, Namespace: "default"}, Spec: spec}
	d.Objects = append(d.Objects, o)
	return o
}

// loadV01 makes a function of each pinned version. A pin of gitfn's would not
// do: it names a commit or a version that the installation has had.
func (d *Dump) loadV01(m *manifest, opts Options) error {
	items, pinned := map[string][]v01Item{}, map[version]bool{}
	for _, k := range kinds {
		var list []v01Item
		if err := m.State.decode(k.DumpKey, &list); err != nil {
			return err
		}
		items[k.Name] = list
		for _, item := range list {
			if item.Function.UID != "" {
				pinned[item.Function] = true
			}
		}
	}
	versions, err := groupVersions(items["Function"])
	if err != nil {
		return err
	}
	for name, uid := range opts.Latest {
		if _, ok := versions[name][uid]; !ok {
			return fmt.Errorf("the dump has no version %q of the function %q; correct --latest", uid, name)
		}
	}
	names, taken := map[version]string{}, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		uids := slices.Sorted(maps.Keys(versions[name]))
		for _, uid := range uids {
			if pin := (version{name, uid}); pinned[pin] {
				own := fmt.Sprintf("%.50s-%.8s", name, uid)
				for n := 1; versions[own] != nil || taken[own]; n++ {
					own = fmt.Sprintf("%.45s-%.8s-%d", name, uid, n)
				}
				names[pin], taken[own] = own, true
				fn := d.addFunction(own, versions[name][uid])
				fn.OldName = name + "@" + uid
				fn.Note("a trigger is pinned to this version, so it is a function of its own")
			}
		}
		if latest, ok := findLatest(versions[name], pinned, cmp.Or(opts.Latest[name], m.Latest[name])); ok {
			d.addFunction(name, latest)
		} else {
			d.add("Function", name, Fields{}).Block(
				"the dump does not say which of the versions %.200q is the latest; pick one with --latest NAME=UID",
				uids)
		}
	}
	for _, item := range items["Environment"] {
		d.add("Environment", item.Metadata.Name, Fields{
			"version": 1,
			"runtime": object{"image": item.RunContainerImageURL},
		})
	}
	for _, k := range kinds {
		if !strings.HasSuffix(k.Name, "Trigger") {
			continue
		}
		for _, item := range items[k.Name] {
			target := item.Function.Name
			if item.Function.UID != "" {
				target = cmp.Or(names[item.Function], target+"@"+item.Function.UID)
			}
			fillTrigger(
				d.add(k.Name, item.Metadata.Name, Fields{"functionref": object{"type": "name", "name": target}}),
				item)
		}
	}
	return nil
}

// groupVersions returns functions by name and uid. A dump has one several times
// if several triggers name it.
func groupVersions(functions []v01Item) (map[string]map[string]v01Item, error) {
	versions := map[string]map[string]v01Item{}
	for _, item := range functions {
		name, uid := item.Metadata.Name, item.Metadata.UID
		if versions[name] == nil {
			versions[name] = map[string]v01Item{}
		}
		if first, ok := versions[name][uid]; ok && first.Code != item.Code {
			return nil, fmt.Errorf(
				"the dump is inconsistent (it has one version of the function %.200q twice, with different code); take it again",
				name)
		}
		versions[name][uid] = item
	}
	return versions, nil
}

// findLatest returns the marked version. Fission's own tool marks none, but it
// dumps an old version only if that is pinned.
func findLatest(versions map[string]v01Item, pinned map[version]bool, marked string) (v01Item, bool) {
	if marked != "" {
		latest, ok := versions[marked]
		return latest, ok
	}
	var all, unpinned []v01Item
	for _, uid := range slices.Sorted(maps.Keys(versions)) {
		if all = append(all, versions[uid]); !pinned[versions[uid].Metadata] {
			unpinned = append(unpinned, versions[uid])
		}
	}
	if unpinned != nil {
		all = unpinned
	}
	return all[0], !slices.ContainsFunc(all, func(other v01Item) bool { return other.Code != all[0].Code })
}

func (d *Dump) addFunction(name string, item v01Item) *Object {
	pkg := d.add("Package", name, Fields{
		"environment": object{"name": item.Environment.Name},
		"deployment":  object{"literal": item.Code},
	})
	if item.Code == "" {
		d.fault(pkg, "the function has no code")
	}
	return d.add("Function", name, Fields{"package": object{"packageref": object{"name": name}}})
}

func fillTrigger(o *Object, item v01Item) {
	switch spec := o.Spec; o.Kind {
	case "HTTPTrigger":
		spec["relativeurl"], spec["method"] = item.URLPattern, cmp.Or(item.Method, "GET")
	case "TimeTrigger":
		spec["cron"] = item.Cron
	case "MessageQueueTrigger":
		spec["messageQueueType"] = item.MessageQueueType
		spec["topic"] = item.Topic
		spec["respTopic"] = item.RespTopic
	case "KubernetesWatchTrigger":
		spec["namespace"], spec["type"], spec["fieldselector"] = item.Namespace, item.ObjType, item.FieldSelector
		if selector, err := labels.ConvertSelectorToLabelsMap(item.LabelSelector); err == nil {
			spec["labelselector"] = selector
		} else {
			o.Note("the labelselector %.200q is left out, since it is no list of labels; write it in labelSelector",
				item.LabelSelector)
		}
	}
}
