package specs

import (
	"regexp"

	v1 "gitfn.dev/gitfn/specs/v1"
)

var (
	watchedVersion = regexp.MustCompile(
		`^(v1|[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?/[a-z]([-a-z0-9]{0,61}[a-z0-9])?)$`)
	watchedKind = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]{0,62}$`)
)

// watchTrigger leaves it to the watcher whether the kind exists and is allowed.
func (c *checker) watchTrigger(spec *v1.KubernetesWatchTriggerSpec) {
	c.functionRef(spec.FunctionRef)
	if !watchedVersion.MatchString(spec.Version()) {
		c.fault("spec.apiVersion",
			"%.80q is not an apiVersion; write v1 or GROUP/VERSION, such as batch/v1",
			spec.APIVersion)
	}
	switch {
	case spec.Kind == "":
		c.fault("spec.kind", "kind is missing; name what to watch, such as ConfigMap")
	case v1.NamesSecrets(spec.Kind):
		c.fault("spec.kind", "Secrets cannot be watched; name one in the Function's secrets, and its instances are replaced when it changes")
	case !watchedKind.MatchString(spec.Kind):
		c.fault("spec.kind",
			"%.80q is not a kind; write one such as Job, and put its group in apiVersion", spec.Kind)
	}
	if len(spec.LabelSelector) > maxSelectorBytes {
		c.fault("spec.labelSelector",
			"labelSelector is longer than the limit of %d bytes; give the objects one label in common",
			maxSelectorBytes)
	} else if _, err := spec.LabelSelector.Parse(); err != nil {
		c.fault("spec.labelSelector",
			"labelSelector cannot be read (%.300v); write it like app=web,tier!=db or {app: web}",
			err)
	}
	c.between("spec.retries", spec.Retries, 0, 100)
}

// maxSelectorBytes keeps a selector short enough for a URL.
const maxSelectorBytes = 4096
