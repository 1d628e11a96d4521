package admin

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestTheDashboardCountsTheFailedWorkOfItsScope(t *testing.T) {
	repositories := []v1.Repository{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "main"}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "other"}},
	}
	backlog := func(function, repository, preview string, failed int) protocol.Backlog {
		owner := protocol.Owner{Namespace: "shop", Function: function, Repository: repository, Preview: preview}
		return protocol.Backlog{Owner: owner, Failed: failed, Full: failed == 0}
	}
	all := []protocol.Backlog{
		backlog("pay", "shop/main", "", 1), backlog("pay", "shop/main", "feature/x", 2), backlog("pay", "shop/other", "", 4),
		backlog("adopted", "", "", 8), backlog("adopted", "shop/main", "", 16),
		backlog("flooded", "shop/main", "", 0), backlog("left", "shop/deleted", "", 32), backlog("theirs", "shop/other", "", 64),
	}
	flooded := functionBacklog{Function: "shop/flooded", Repo: "shop/main", Full: true}
	pay := functionBacklog{Function: "shop/pay", Repo: "shop/main", Failed: 3}
	for name, tc := range map[string]struct {
		scope scope
		admin bool
		want  []functionBacklog
	}{
		"the admin also sees what belongs to no Repository": {
			scope{all: repositories, repository: &repositories[0]}, true,
			[]functionBacklog{{Function: "shop/adopted", Failed: 24}, flooded, {Function: "shop/left", Failed: 32}, pay},
		},
		"a Repository's token sees only its own": {
			scope{all: repositories[:1], repository: &repositories[0]}, false,
			[]functionBacklog{{Function: "shop/adopted", Repo: "shop/main", Failed: 16}, flooded, pay},
		},
		"a preview has only its own": {
			scope{all: repositories, repository: &repositories[0], preview: "feature/x"}, true,
			[]functionBacklog{{Function: "shop/pay", Repo: "shop/main", Preview: "feature/x", Failed: 2}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if d := cmp.Diff(tc.want, tc.scope.backlogsOf(all, tc.admin)); d != "" {
				t.Errorf("backlogs (-want +got):\n%s", d)
			}
		})
	}
}
