package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"gitfn.dev/gitfn/deploy/crds"
)

// installCRDs stores gitfn's CRDs, as established, before the API server starts.
// Through the API each would take three slow writes, during which a newer gitfn
// would serve an older schema. A test shows that the API accepts them.
func installCRDs(ctx context.Context, store *etcd) error {
	all, err := crds.All()
	if err != nil {
		return err
	}
	for _, crd := range all {
		if err := installCRD(ctx, store, crd); err != nil {
			return fmt.Errorf("%s: %w", crd.Name, err)
		}
	}
	return nil
}

func installCRD(ctx context.Context, store *etcd, want *apiextensionsv1.CustomResourceDefinition) error {
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(want)
	key := path.Join(keyRoot, keyPrefix(apiextensionsv1.Resource("customresourcedefinitions")), want.Name)
	found, err := store.client.KV.Get(ctx, key)
	if err != nil {
		return err
	}
	want.UID, want.CreationTimestamp, want.Generation = uuid.NewUUID(), metav1.Now(), 1
	if len(found.Kvs) > 0 {
		var stored apiextensionsv1.CustomResourceDefinition
		if err := json.Unmarshal(found.Kvs[0].Value, &stored); err != nil {
			return err
		}
		if stored.DeletionTimestamp == nil && equality.Semantic.DeepEqual(stored.Spec, want.Spec) {
			return nil
		}
		want.UID, want.CreationTimestamp, want.Generation = stored.UID, stored.CreationTimestamp, stored.Generation+1
	}
	establish(want)
	encoded, err := json.Marshal(want)
	if err != nil {
		return err
	}
	_, err = store.client.Put(ctx, key, string(encoded))
	return err
}

// establish sets the status that the API server's controllers would.
func establish(crd *apiextensionsv1.CustomResourceDefinition) {
	crd.Status.AcceptedNames = crd.Spec.Names
	for _, condition := range []apiextensionsv1.CustomResourceDefinitionCondition{
		{Type: apiextensionsv1.NamesAccepted, Reason: "NoConflicts", Message: "no conflicts found"},
		{
			Type:    apiextensionsv1.Established,
			Reason:  "InitialNamesAccepted",
			Message: "the initial names have been accepted",
		},
	} {
		condition.Status = apiextensionsv1.ConditionTrue
		// The time is long ago, since the server delays creates for a kind that was just
		// established.
		condition.LastTransitionTime = metav1.NewTime(time.Unix(1, 0))
		crd.Status.Conditions = append(crd.Status.Conditions, condition)
	}
}
