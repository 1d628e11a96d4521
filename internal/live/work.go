package live

import (
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// WorkOwner returns the function that the stored work of a Group's trigger belongs to.
// Of several weighted functions, it is the first by name.
func (s *State) WorkOwner(group *Group, trigger v1.Trigger) protocol.Owner {
	owner := protocol.Owner{Namespace: trigger.GetNamespace(), Function: trigger.Target().Names()[0]}
	if channel := s.Channel(group.Channel); channel != nil {
		owner.Repository = channel.Repository.String()
		if channel.Preview != nil {
			owner.Preview, owner.Channel = channel.Preview.Branch, group.Channel
		}
	}
	return owner
}

// Incomplete reports whether some Channel's objects are unknown, because its Release cannot be
// read. An object that is missing from such a State must not be treated as removed.
func (s *State) Incomplete() bool {
	for _, channels := range []map[string]*Channel{s.Channels, s.Previews} {
		for _, channel := range channels {
			if channel.Err != nil && channel.Live == nil {
				return true
			}
		}
	}
	return false
}
