package pool

import (
	"net/http"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// activity lists each function's instances and cold starts.
func (m *manager) activity(*http.Request, wire.None) (all []protocol.Activity, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, count := range m.coldStarts {
		if m.functions[key] == nil {
			all = append(all, protocol.Activity{Function: key, ColdStarts: uint32(count)})
		}
	}
	for key, f := range m.functions {
		activity := protocol.Activity{Function: key, ColdStarts: uint32(m.coldStarts[key])}
		for _, v := range f.versions {
			for _, i := range v.instances {
				activity.Instances = append(activity.Instances, protocol.InstanceState{
					ID: i.ID, Version: v.name, Phase: i.phaseName(), Loaded: i.Loaded,
					LastUsed: i.LastUsed,
				})
			}
		}
		all = append(all, activity)
	}
	return all, nil
}

func (i *instance) phaseName() string {
	switch {
	case i.phase < ready:
		return "Starting"
	case i.phase > ready:
		return "Draining"
	case i.InUse:
		return "Busy"
	}
	return "Idle"
}
