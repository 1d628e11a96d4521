package live

import (
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/release"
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

// Routes parses triggers. tenant is their Repository's namespace, or "" if they are loose.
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

// Intrusion says how a wanted route would take traffic from one that is already held, or returns
// "" if it would not. The text is the start of a message: append the holder's name.
//
// A host belongs to the first tenant that uses it, unless it is granted to the newcomer. Routes
// on the same host, or both without one, may not overlap. A route with a host wins over one
// without, so it may overlap that one only if the host is granted.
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

// NameFor returns the name of something in a namespace, for use in a message to a tenant. If the
// tenant may not write to that namespace, the name is withheld.
func (s *State) NameFor(tenant, namespace, name string) string {
	if s.Grants.MayWrite(tenant, namespace) {
		return name
	}
	return "another tenant"
}

// Reserved reports whether a host is granted only to certain namespaces. Routes without a host
// do not answer on such a host.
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

// admit says why a loose route is refused. If it is not, admit returns "", and later routes are
// checked against this one too.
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
				holder := g.NameFor(wanted.Tenant, held.Tenant, "namespace "+held.Tenant)
				return fmt.Sprintf("%s %s; choose another", how, holder)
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

// looseRoute is a trigger and the object that declares it, which is the trigger itself or a
// Function with an inline route.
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

// conflictOf says who already holds one of the claims, or returns "" if all are free.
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
			return fmt.Sprintf("the route %s belongs to %s; choose another",
				claim, s.NameFor(tenant, holder.GetNamespace(), name))
		}
	}
	return ""
}
