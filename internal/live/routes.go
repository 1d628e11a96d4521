package live

import (
	"fmt"

	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Route is a valid trigger, parsed.
type Route struct {
	*route.Route
	Trigger *v1.HTTPTrigger
	// Tenant is the namespace of its Repository, or its own if it is loose.
	Tenant string
}

// Routes parses the triggers of a Repository in a namespace, or loose ones if that is empty.
func Routes(tenant string, triggers ...*v1.HTTPTrigger) (routes []Route) {
	for _, trigger := range triggers {
		if parsed, err := route.Parse(trigger.Spec); err == nil {
			r := Route{parsed, trigger, tenant}
			if tenant == "" {
				r.Tenant = trigger.Namespace
			}
			routes = append(routes, r)
		}
	}
	return routes
}

func (r Route) sameTenant(other Route) bool {
	return r.Tenant == other.Tenant || r.Trigger.Namespace == other.Trigger.Namespace
}

// Intrusion says how a new route would take from a held one, or returns "".
// The text goes before the holder's name.
//
// A host is its first tenant's, unless it is granted to the newcomer. Routes on
// one host, or on none, may not overlap. A route with a host wins over one
// without, so it may overlap that only if the host is granted.
func (s *State) Intrusion(wanted, held Route) string {
	host, sameHost := wanted.HostName(), wanted.HostName() == held.HostName()
	if !sameHost && held.HostName() != "" {
		return ""
	}
	granted := func() bool {
		_, own := s.Grants.Host(wanted.Tenant, host)
		return own
	}
	if sameHost && host != "" && !wanted.sameTenant(held) && !granted() {
		return fmt.Sprintf("the host %s belongs to", host)
	}
	if wanted.Overlaps(held.Route) && (sameHost || !granted()) {
		return fmt.Sprintf("the route %s overlaps %s, which belongs to", wanted.Claims()[0], held.Claims()[0])
	}
	return ""
}

// NameFor returns the name of something in a namespace, for a message to a tenant.
// Of a namespace that it may not write to, a tenant learns only that it is another's.
func (s *State) NameFor(tenant, namespace, name string) string {
	if s.Grants.MayWrite(tenant, namespace) {
		return name
	}
	return "another tenant"
}

// Reserved reports whether a host is granted to some namespaces alone. Routes without a host do not answer there.
func (s *State) Reserved(host string) bool {
	granted, _ := s.Grants.Host("", host)
	return granted && !s.Grants.IsAll()
}

// looseGate keeps loose routes off the hosts and routes of other tenants.
type looseGate struct {
	*State
	// held is the routes of the live Releases and the admitted loose ones. It is nil until the first call.
	held []Route
}

// admit says why a loose route cannot be had, or else holds it against later ones.
func (g *looseGate) admit(trigger *v1.HTTPTrigger) string {
	if g.Grants.IsAll() {
		return ""
	}
	if err := g.Grants.CheckHost(trigger.Namespace, trigger.Spec.Host); err != nil {
		return err.Error()
	}
	if g.held == nil {
		g.held = []Route{}
		for _, channel := range g.Channels {
			g.held = append(g.held, channel.Routes()...)
		}
	}
	for _, wanted := range Routes("", trigger) {
		for _, held := range g.held {
			if wanted.sameTenant(held) {
				continue
			}
			if how := g.Intrusion(wanted, held); how != "" {
				return fmt.Sprintf("%s %s; choose another", how, g.NameFor(wanted.Tenant, held.Tenant, "namespace "+held.Tenant))
			}
		}
		g.held = append(g.held, wanted)
	}
	return ""
}

// Routes returns the routes that serve from a Channel.
func (c *Channel) Routes() []Route {
	if c.Owned == nil {
		return nil
	}
	c.Owned.parseOnce.Do(func() { c.Owned.parsed = Routes(c.Repository.Namespace, c.Owned.HTTPTriggers...) })
	return c.Owned.parsed
}
