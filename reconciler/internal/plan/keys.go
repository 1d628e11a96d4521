package plan

import (
	"cmp"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// bindKeys gives each route with auth the name of the Secret that its keys are in.
// A commit is refused if it would close a route for want of one.
func (p *Plan) bindKeys(in Input) {
	serving := map[client.ObjectKey]bool{}
	for _, trigger := range p.Before.HTTPTriggers {
		if ref, _ := trigger.Spec.Auth.Secret(); ref != nil {
			serving[client.ObjectKey{Namespace: trigger.Namespace, Name: ref.Name}] = true
		}
	}
	p.Content.HTTPTriggers = slices.Clone(p.Content.HTTPTriggers)
	for i, trigger := range p.Content.HTTPTriggers {
		ref, field := trigger.Spec.Auth.Secret()
		if ref == nil {
			continue
		}
		source := client.ObjectKey{Namespace: trigger.Namespace, Name: ref.Name}
		source.Name = cmp.Or(p.secretFor(in, source), ref.Name+v1.PreviewSecretSuffix)
		p.read[source] = true
		p.Content.HTTPTriggers[i] = trigger.DeepCopy()
		bound, _ := p.Content.HTTPTriggers[i].Spec.Auth.Secret()
		bound.Name = source.Name

		inCommit := slices.ContainsFunc(in.Secrets, func(s *release.Secret) bool {
			return s.Namespace == source.Namespace && s.Stored == source.Name
		})
		if inCommit || in.HasSecret != nil && in.HasSecret(source) {
			continue
		}
		p.Watched = append(p.Watched, source)
		problem := in.Commit.Locate(release.ID(trigger), specs.Fault{Field: "spec.auth." + field, Message: fmt.Sprintf(
			"the route can let nobody in, as there is no Secret %s; "+
				"add a key with `gitfn secret set %s NAME`", source.Name, source.Name)})
		if in.rules().allowsClosedRoutes || serving[source] {
			p.Warnings = append(p.Warnings, problem)
		} else {
			p.refuse(problem)
		}
	}
}
