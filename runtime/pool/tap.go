package pool

import (
	"context"
	"net/http"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// reportLife is how long a router's report counts. After that the router is taken to have gone.
const reportLife = 3 * time.Second

// report is what one router last said of its requests and of the instances that it uses.
type report struct {
	uses   map[string]protocol.Use
	expiry *time.Timer
}

func (m *manager) tap(_ *http.Request, tap protocol.Tap) (wire.None, error) {
	m.update(func(now time.Time) {
		m.dropReport(tap.Router)
		r := &report{uses: make(map[string]protocol.Use, len(tap.Versions))}
		m.reports[tap.Router] = r
		r.expiry = time.AfterFunc(reportLife, func() {
			m.update(func(time.Time) {
				if m.reports[tap.Router] == r {
					m.dropReport(tap.Router)
				}
			})
		})
		for _, use := range tap.Versions {
			r.uses[use.Version] = use
			m.noteUse(use, now)
		}
		for _, id := range tap.Dead {
			if i := m.instances[id]; i != nil {
				m.lose(i, now)
			}
		}
		for _, id := range tap.Overdue {
			// Only stopping the instance ends the call, which may be an endless loop that blocks
			// all other calls.
			if i := m.instances[id]; i != nil && i.phase == ready {
				m.logs.Note(i.version.function.key,
					"a request ran past the timeout, so its instance is replaced")
				m.retire(i)
				m.touch(i.version)
			}
		}
	})
	return wire.None{}, nil
}

func (m *manager) dropReport(router string) {
	r := m.reports[router]
	if r == nil {
		return
	}
	r.expiry.Stop()
	delete(m.reports, router)
	for name := range r.uses {
		if v := m.versions[name]; v != nil {
			m.touch(v)
		}
	}
}

func (m *manager) noteUse(use protocol.Use, now time.Time) {
	v := m.versions[use.Version]
	if v == nil {
		if use.Demand > 0 && !m.finding[use.Version] {
			m.finding[use.Version] = true
			m.spawn(func(ctx context.Context) { m.find(ctx, use.Version) })
		}
		return
	}
	m.touch(v)
	if p := m.pools[v.template]; p != nil {
		p.LastUsed = now
	}
}

// find starts to track a version that a router asks for. It reads the version from the API
// server, since poolmgr's State may lack it: the router's State can be newer, and a request can
// still be waiting after its Release was replaced.
func (m *manager) find(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	object, err := m.cluster.Version(ctx, name)
	m.update(func(time.Time) {
		delete(m.finding, name)
		if err != nil {
			if m.versions[name] == nil {
				m.log.Debug("cannot load", "version", name, "error", err)
				m.refuse(name, err)
			}
			return
		}
		m.trackObject(object)
	})
}

// trackObject is track for a version whose limits nobody has given.
func (m *manager) trackObject(object *v1.FunctionVersion) *version {
	key := object.Spec.Key()
	limits := v1.FunctionSettings{}.Limits(object.Spec.Runtime.OwnLanguage())
	if serving, _ := m.state.Function(key); serving != nil {
		limits = serving.Limits
	}
	v := m.track(key, object.Name, limits)
	if v.object == nil {
		v.object = object
	}
	return v
}

// countDemand sums up what the routers say of a version.
func (m *manager) countDemand(v *version, now time.Time) {
	v.demand, v.unanswered = 0, 0
	for _, i := range v.instances {
		if i.InUse {
			i.InUse, i.LastUsed = false, now // Idle time counts from the first tap that leaves it out.
		}
	}
	for _, r := range m.reports {
		use := r.uses[v.name]
		serving := 0
		for _, id := range use.Used {
			if i := m.instances[id]; i != nil {
				if i.InUse = true; i.phase == ready {
					serving++
				}
			}
		}
		v.unanswered += max(use.Demand-use.Streaming, 0)
		// Requests that are draining need no new instance. Counting them would
		// bring a replaced version back for as long as its longest call.
		if serving < len(use.Used) {
			use.Demand = min(use.Demand, use.Waiting+serving*v.limits.Requests(v.concurrency))
		}
		v.demand += max(use.Demand, 0)
	}
}

// refuse fails the requests that wait for a version, and so ends their demand.
func (m *manager) refuse(name string, err error) {
	m.publish(protocol.Instances{Version: name, Failure: err.Error()})
	for _, r := range m.reports {
		if use, ok := r.uses[name]; ok {
			use.Demand, use.Waiting = 0, 0
			r.uses[name] = use
		}
	}
}
