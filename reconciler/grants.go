package reconciler

import (
	"fmt"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// reportUngranted has the status say what the live commit has that is no longer granted.
// The commit serves on, so that a slip in the settings takes no site down.
//
// Once is enough: grants change only with a restart, and no flip goes to a Release that lacks one.
func (f *follower) reportUngranted(channel *live.Channel) {
	lacking := plan.NoLongerGranted(channel.Owned.Whole().Content, f.Grants, f.key.Namespace, f.Cluster.Namespace)
	if len(lacking) == 0 {
		return
	}
	summary := fmt.Sprintf("%s still serves with what follows, which is no longer granted, as it went live before: "+
		"its routes, triggers and pods run on, but no new pod or fetch of keys gets what is not granted; "+
		"to end that, push a commit without it, or delete the Repository", short(channel.Live.Revision))
	f.log.Warn(summary, "first", lacking[0].Message)
	f.report.update(func() { f.report.ungranted = append([]v1.Problem{{Message: summary}}, lacking...) })
}
