package dump

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gitfn.dev/gitfn/specs/fission"
)

// load makes objects of the state. It notes the faults of single objects, and
// fails for those of the whole.
func (m *manifest) load(opts Options) (*Dump, error) {
	d := &Dump{Source: m.Source, archives: m.Archives}
	var renamed map[string]string
	err := m.State.decode("namechanges", &renamed)
	if err == nil && m.Source == V01 {
		err = d.loadV01(m, opts)
	} else if err == nil {
		err = d.loadObjects(m.State)
	}
	if err != nil {
		return nil, err
	}
	rank := func(o *Object) int {
		return slices.IndexFunc(kinds, func(k fission.Kind) bool { return k.Name == o.Kind })
	}
	slices.SortStableFunc(d.Objects, func(a, b *Object) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Metadata.Namespace, b.Metadata.Namespace),
			cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	byID := map[id]*Object{}
	for _, o := range d.Objects {
		if o.Metadata.Name == "" || !isLabel(o.Metadata.Namespace) {
			return nil, fmt.Errorf(
				"the dump is damaged (the %s has no name, or no valid namespace); take it again",
				o.id())
		} else if byID[o.id()] != nil {
			return nil, fmt.Errorf("the dump is inconsistent (it has the %s twice); take it again", o.id())
		}
		byID[o.id()] = o
	}
	d.rename(renamed)
	for _, o := range d.Objects {
		d.link(o, byID)
		d.checkCode(o)
		d.update(o, opts)
	}
	return d, nil
}

func (d *Dump) loadObjects(s state) error {
	for _, k := range kinds {
		var objects []Object
		if err := s.decode(k.DumpKey, &objects); err != nil {
			return err
		}
		for _, o := range objects {
			o.Kind, o.Metadata.Namespace = k.Name, cmp.Or(o.Metadata.Namespace, "default")
			if o.Spec == nil {
				o.Spec = Fields{}
			}
			delete(o.Metadata.Annotations, corev1.LastAppliedConfigAnnotation)
			d.Objects = append(d.Objects, &o)
		}
	}
	return nil
}

// fault blocks an object for something that a sound dump would not have.
func (d *Dump) fault(o *Object, format string, args ...any) {
	o.Block(format, args...)
	was := o.id()
	was.name = cmp.Or(o.OldName, was.name)
	d.faults = append(d.faults, was.String()+": "+fmt.Sprintf(format, args...))
}

// link fills in Needs, and makes references follow renames.
func (d *Dump) link(o *Object, byOldID map[id]*Object) {
	for _, ref := range o.references() {
		needed := byOldID[ref.id]
		switch {
		case o.Kind == "Function" && ref.kind == "Environment": // Only its package's counts.
		case needed == nil:
			d.fault(o, "it needs the %s, which is not in the dump", ref.id)
		default:
			o.Needs = append(o.Needs, needed)
		}
		if needed != nil {
			ref.rename(needed.Metadata.Name)
		}
	}
}

// update makes an object say, in today's form, what it meant to its own Fission.
func (d *Dump) update(o *Object, opts Options) {
	is2017 := d.Source != CRD
	switch spec := o.Spec; o.Kind {
	case "HTTPTrigger":
		if host := spec.Text("host"); is2017 && host != "" {
			spec.Set("host", nil)
			o.Note("the host %.200q is left out, since that Fission answered for any host", host)
		}
	case "TimeTrigger":
		if cron := spec.Text("cron"); (is2017 || opts.SecondsFirst) && len(strings.Fields(cron)) == 5 {
			spec.Set("cron", cron+" *")
			o.Note("the cron %.200q becomes %.200q, since its first field meant seconds", cron, cron+" *")
		}
	case "MessageQueueTrigger":
		if spec.Text("messageQueueType") == "kafka" && spec.Text("mqtkind") != "keda" {
			// Fission used the trigger's UID as the consumer group. Keeping it keeps
			// the position in the topic.
			spec.Set("metadata", map[string]any{
				"consumerGroup":    o.Metadata.UID,
				"bootstrapServers": opts.KafkaBrokers,
			})
		}
	}
	if instead := fission.KindNamed(o.Kind).Instead; instead != "" {
		o.Block("gitfn has no %s; %s", o.Kind, instead)
	}
}

func isLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

var notInLabel = regexp.MustCompile(`[^-a-z0-9]`)

// rename gives each object a DNS label for a name, which is also safe as a file's.
// Chosen holds the names that Fission's own tool picked, which are not all usable.
func (d *Dump) rename(chosen map[string]string) {
	taken := map[id]bool{}
	var others []*Object
	for _, o := range d.Objects {
		if name := o.Metadata.Name; isLabel(name) && cmp.Or(chosen[name], name) == name {
			taken[o.id()] = true
		} else {
			others = append(others, o)
		}
	}
	clashes := map[id]int{}
	for _, o := range others {
		base := chosen[o.Metadata.Name]
		if !isLabel(base) {
			base = strings.TrimLeft(
				notInLabel.ReplaceAllString(strings.ToLower(o.Metadata.Name), "-"), "-0123456789")
			base = cmp.Or(strings.TrimRight(base[:min(len(base), 59)], "-"), strings.ToLower(o.Kind))
		}
		o.OldName, o.Metadata.Name = cmp.Or(o.OldName, o.Metadata.Name), base
		for first := o.id(); taken[o.id()]; {
			clashes[first]++
			suffix := fmt.Sprint("-", clashes[first])
			o.Metadata.Name = base[:min(len(base), 63-len(suffix))] + suffix
		}
		taken[o.id()] = true
	}
}
