package preview

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/target"
	v1 "gitfn.dev/gitfn/specs/v1"
)

var notInHost = regexp.MustCompile(`[^a-z0-9]+`)

// Hosts gives each preview of an installation a host of its own. The zero value is ready.
type Hosts struct {
	// claimed holds the hosts of the previews that run, whose Channels the view may not show yet.
	claimed sync.Map
}

// claim returns BRANCH.DOMAIN, or if that is too long or taken, a host with a digest.
func (h *Hosts) claim(production *target.Target, state *live.State, branch string) (string, error) {
	key := production.Key
	isOwn := func(host string) bool {
		channel := previewAt(state, host)
		return channel != nil && channel.Repository == key && channel.Preview.Branch == branch
	}
	domain := cmp.Or(production.Repository.Spec.Previews.Domain, v1.LocalDomain)
	label := strings.Trim(notInHost.ReplaceAllString(strings.ToLower(branch), "-"), "-")
	withDigest := release.Name(cmp.Or(label, "branch"), []byte(key.String()+" "+branch))
	hosts := []string{withDigest + "." + domain}
	if label != "" && len(label) <= 63 && !isOwn(hosts[0]) {
		hosts = slices.Insert(hosts, 0, label+"."+domain)
	}
	for _, host := range hosts {
		// A preview takes its whole host, even from others' routes that name none.
		if _, own := production.Grants.Host(key.Namespace, host); !own && domain != v1.LocalDomain {
			return "", fmt.Errorf("previews need hosts that are granted to namespace %s; "+
				"ask the operator to grant *.%s", key.Namespace, domain)
		}
		if isOwn(host) || previewAt(state, host) == nil && !hasRoute(state, host) {
			if _, taken := h.claimed.LoadOrStore(host, true); !taken {
				return host, nil
			}
		}
	}
	return "", fmt.Errorf("the branch %q gets no preview, as its host is taken; rename it", branch)
}

func previewAt(state *live.State, host string) *live.Channel {
	for _, channel := range state.Previews {
		if channel.Preview.Host == host {
			return channel
		}
	}
	return nil
}

func hasRoute(state *live.State, host string) bool {
	return slices.ContainsFunc(state.Serving(), func(group *live.Group) bool {
		return slices.ContainsFunc(group.HTTPTriggers, func(t *v1.HTTPTrigger) bool {
			name, _, _ := strings.Cut(t.Spec.Host, ":")
			return strings.EqualFold(name, host)
		})
	})
}
