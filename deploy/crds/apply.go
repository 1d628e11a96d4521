package crds

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	client "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// Apply creates or updates every definition on a cluster, and waits until each is served.
func Apply(ctx context.Context, config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.QPS = -1
	api, err := client.NewForConfig(config)
	if err != nil {
		return err
	}
	all, err := All()
	if err != nil {
		return err
	}
	for _, crd := range all {
		if err := apply(ctx, api.CustomResourceDefinitions(), crd); err != nil {
			return fmt.Errorf("apply %s: %w", crd.Name, err)
		}
	}
	return nil
}

func apply(
	ctx context.Context, api client.CustomResourceDefinitionInterface, crd *apiextensionsv1.CustomResourceDefinition,
) error {
	patch, err := json.Marshal(crd)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: "gitfn", Force: new(true)}
	if _, err := api.Patch(ctx, crd.Name, types.ApplyPatchType, patch, options); err != nil {
		return err
	}
	established := func(ctx context.Context) (bool, error) {
		now, err := api.Get(ctx, crd.Name, metav1.GetOptions{})
		return err == nil && apihelpers.IsCRDConditionTrue(now, apiextensionsv1.Established), err
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, established)
}
