package live

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// A handover moves an object from one Repository to another with no gap in service. The first
// Repository marks the object with its heir. As soon as another live Release has the object
// too, that one serves it, and the first Release serves only its remainder.

// handoverRetention is how long the old Release stays warm after a handover, as after a flip.
const handoverRetention = time.Minute

// remainder is a live Release less the objects that other Channels have taken over.
type remainder struct {
	whole, rest decoded
	// handedOver holds the Group that each object went to.
	handedOver map[specs.ObjectID]*Group
	since      time.Time
}

// Whole returns all objects of the Release, including those that have been handed over.
func (o *Owned) Whole() *Owned {
	if o != nil && o.remainder != nil {
		return o.remainder.whole.owned
	}
	return o
}

// marked returns the objects that are marked for a handover. Most Releases have none.
func (o *Owned) marked() []client.Object {
	o.markOnce.Do(func() {
		for _, object := range o.Index {
			if _, marked := v1.Heir(object); marked {
				o.marks = append(o.marks, object)
			}
		}
	})
	return o.marks
}

// counterpart returns o's object that conflicts with the given one, or nil. That is the object
// with the same name or, for an HTTPTrigger, one that claims the same route.
func (o *Owned) counterpart(object client.Object) client.Object {
	if found := o.Index[release.ID(object)]; found != nil {
		return found
	}
	if trigger, ok := object.(*v1.HTTPTrigger); ok {
		for _, claim := range Claims(trigger) {
			if found := o.Route(claim); found != nil {
				return found
			}
		}
	}
	return nil
}

// handOver leaves each name and route with exactly one Channel. It looks only at the Releases,
// so that every part decides the same, in whatever order it saw them.
func (s *State) handOver(previous *State, expireAt func(time.Time)) {
	for _, channel := range s.Channels {
		// A Channel whose Release could not be read is a copy from the previous State. Undo its
		// handovers, since they are decided afresh below.
		if channel.Owned != nil && channel.Owned.remainder != nil {
			whole := channel.Owned.remainder.whole
			channel.Live, channel.Owned = whole.group, whole.owned
			channel.Retained = slices.DeleteFunc(slices.Clone(channel.Retained), func(g *Group) bool {
				return g == whole.group
			})
		}
	}
	remainders := map[*Channel]*remainder{}
	for name, channel := range s.Channels {
		handedOver := s.handedOverBy(name)
		if len(handedOver) == 0 {
			continue
		}
		// Reuse an unchanged remainder, because followers cache their work by a Group's address.
		var r *remainder
		if before := previous.Channels[name]; before != nil && before.Owned != nil {
			r = before.Owned.remainder
		}
		if r == nil || r.whole.group != channel.Live || !maps.Equal(r.handedOver, handedOver) {
			r = newRemainder(decoded{channel.Live, channel.Owned}, handedOver)
		}
		remainders[channel] = r
	}
	for channel, r := range remainders {
		channel.Live, channel.Owned = r.rest.group, r.rest.owned
		if until := r.since.Add(handoverRetention); time.Now().Before(until) {
			channel.Retained = append([]*Group{r.whole.group}, channel.Retained...)
			expireAt(until)
		}
	}
}

// handedOverBy returns the objects that a Channel gives up, each with the Group that takes it.
// Of the Channels that have an object, the one with the lowest yieldRank wins, and a tie goes to
// the first name.
func (s *State) handedOverBy(name string) map[specs.ObjectID]*Group {
	channel := s.Channels[name]
	if channel.Owned == nil {
		return nil
	}
	handedOver := map[specs.ObjectID]*Group{}
	for _, object := range channel.Owned.marked() {
		winner, least := name, s.yieldRank(channel, object)
		for otherName, other := range s.Channels {
			if other == channel || other.Owned == nil {
				continue
			}
			if theirs := other.Owned.counterpart(object); theirs != nil {
				rank := s.yieldRank(other, theirs)
				if cmp.Or(cmp.Compare(rank, least), cmp.Compare(otherName, winner)) < 0 {
					winner, least = otherName, rank
				}
			}
		}
		if winner != name {
			handedOver[release.ID(object)] = s.Channels[winner].Live
		}
	}
	return handedOver
}

// yieldRank says how readily a Channel gives an object up. Two ranks would not do, because an
// object can be on its way through several Channels at once.
func (s *State) yieldRank(channel *Channel, object client.Object) int {
	const (
		keeps      = iota // The object is not marked for another Repository.
		awaitsHeir        // It is marked, but the heir does not have it yet.
		yields            // The heir has it.
	)
	heir, marked := v1.Heir(object)
	if !marked || heir == channel.Repository {
		return keeps
	}
	for _, other := range s.Channels {
		if other.Repository == heir && other.Owned != nil && other.Owned.counterpart(object) != nil {
			return yields
		}
	}
	return awaitsHeir
}

func newRemainder(whole decoded, handedOver map[specs.ObjectID]*Group) *remainder {
	r := &remainder{whole: whole, handedOver: handedOver, since: time.Now()}
	group, content, index := *whole.group, *whole.owned.Content, maps.Clone(whole.owned.Index)
	group.Environments, group.Functions = maps.Clone(group.Environments), maps.Clone(group.Functions)
	group.handedOver = map[client.ObjectKey]bool{}
	for id := range handedOver {
		switch key := client.ObjectKeyFromObject(index[id]); index[id].(type) {
		case *v1.Environment:
			delete(group.Environments, key)
		case *v1.Function:
			delete(group.Functions, key)
			group.handedOver[key] = true
		}
		delete(index, id)
	}
	group.HTTPTriggers, group.TimeTriggers = within(index, group.HTTPTriggers), within(index, group.TimeTriggers)
	group.WatchTriggers, group.QueueTriggers = within(index, group.WatchTriggers), within(index, group.QueueTriggers)
	// Content's other lists stay whole, because Versions and Data refer to them by position.
	content.HTTPTriggers = group.HTTPTriggers
	r.rest = decoded{&group, &Owned{Content: &content, Index: index, remainder: r}}
	return r
}

// within returns those of the objects that are in the index.
func within[T client.Object](index release.Index, objects []T) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return index[release.ID(object)] == nil })
}
