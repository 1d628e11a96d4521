package evaluate

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/reconciler/internal/plan"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Warnings returns those that only the installation can give, of a commit that has passed.
// They are apart from Evaluate so that a flip need not wait for them.
func (e *Evaluator) Warnings(ctx context.Context, r Result) []v1.Problem {
	warnings := slices.Clone(r.Plan.Warnings)
	for _, configMap := range r.Specs.ConfigMaps {
		var existing corev1.ConfigMap
		err := e.Reader.Cluster.Cache.Get(ctx, client.ObjectKeyFromObject(configMap), &existing)
		if err == nil && live.IsLoose(&existing) {
			warnings = append(warnings, plan.ProblemAt(r.Specs, configMap,
				"a ConfigMap %s that gitfn does not own exists, and stays as it is; "+
					"this commit's functions get this one", configMap.Name))
		}
	}
	for _, environment := range r.Specs.Environments {
		if fields := podFields(&environment.Spec); fields != nil && e.Reader.Target.Standalone {
			warnings = append(warnings, plan.ProblemAt(r.Specs, environment,
				"`gitfn up` has no pods, so these settings of Environment %s do nothing here: %s",
				environment.Name, strings.Join(fields, ", ")))
		}
	}
	return warnings
}

// podFields names the fields that are set, of those that only a pod can honour.
func podFields(spec *v1.EnvironmentSpec) (fields []string) {
	note := func(field string, isSet bool) {
		if isSet {
			fields = append(fields, field)
		}
	}
	note("podSpec", spec.PodSpec != nil)
	note("imagePullSecrets", len(spec.ImagePullSecrets) > 0)
	note("runtime.image", spec.Runtime.Language != "" && spec.Runtime.Image != "")
	note("runtime.keepArchive", spec.Runtime.KeepArchive)
	note("builder.image", spec.Builder.HasCustomImage())
	return fields
}
