package deploy

import (
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/reconciler/internal/plan"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/target"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestOnlyASecretThatACommitNeedsEndsItsBackoff(t *testing.T) {
	repository := &v1.Repository{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "main"}}
	repository.Spec.Verify = &v1.Keys{SecretRef: v1.SecretReference{Name: "signers"}}
	d := &deployment{Config: Config{Target: &target.Target{Repository: repository}}, changes: &changes{}}
	changed := &sync.Map{}
	d.changes.secrets.Store(changed)
	d.result.Plan = &plan.Plan{Jobs: []prepare.Job{{Version: &v1.FunctionVersion{
		Spec: v1.FunctionVersionSpec{Namespace: "shop", Inputs: v1.Inputs{Secrets: []string{"db"}}},
	}}}}
	for key, want := range map[string]bool{"shop/db": true, "shop/signers": true, "shop/other": false, "other/db": false} {
		namespace, name, _ := strings.Cut(key, "/")
		changed.Store(client.ObjectKey{Namespace: namespace, Name: name}, true)
		if got := d.secretChanged(v1.Pending); got != want {
			t.Errorf("%s: %t, want %t", key, got, want)
		}
		for kept := range changed.Range {
			t.Errorf("%v is kept", kept)
		}
	}
}
