package specs

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gitfn.dev/gitfn/specs/internal/suggest"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	maxVariables = 1000
	maxEnvFrom   = 100
	// maxVariableBytes is what Linux lets one NAME=value be.
	maxVariableBytes = 128<<10 - 1
	reservedPrefix   = "GITFN_"
)

var (
	variableName = regexp.MustCompile(`^[ -<>-~]+$`)
	httpScheme   = regexp.MustCompile(`^https?://`)
	durationForm = regexp.MustCompile(`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`)
)

func isLabel(name string) bool { return validation.IsDNS1123Label(name) == nil }
func isName(name string) bool  { return validation.IsDNS1123Subdomain(name) == nil }

// leaf returns the last part of a field's path.
func leaf(field string) string { return field[strings.LastIndex(field, ".")+1:] }

func (c *checker) metadata(object metav1.Object) {
	const labelRule = "use at most 63 lower-case letters, digits and -, with no - at either end"
	switch name := object.GetName(); object.(type) {
	case *v1.Environment, *v1.Package, *v1.Function, *v1.Repository:
		if name != "" && !isLabel(name) {
			c.fault("metadata.name", "%.80q is not a valid name; %s", name, labelRule)
			break
		}
		c.name("metadata.name", name)
	default:
		c.name("metadata.name", name)
	}
	if namespace := object.GetNamespace(); namespace != "" && !isLabel(namespace) {
		c.fault("metadata.namespace", "%.80q is not a valid namespace; %s", namespace, labelRule)
	}
	const keyRule = "use at most 63 letters, digits, -, _ and ., which may follow a domain and /"
	for _, key := range slices.Sorted(maps.Keys(object.GetLabels())) {
		if value := object.GetLabels()[key]; len(validation.IsQualifiedName(key)) > 0 {
			c.fault("metadata.labels["+key+"]", "%.80q is not a valid label key; %s", key, keyRule)
		} else if len(validation.IsValidLabelValue(value)) > 0 {
			c.fault("metadata.labels["+key+"]",
				"%.80q is not a valid label value; use at most 63 letters, digits, -, _ and ., or make it an annotation",
				value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(object.GetAnnotations())) {
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			c.fault("metadata.annotations["+key+"]", "%.80q is not a valid annotation key; %s", key, keyRule)
		}
	}
	if heir, marked := v1.Heir(object); marked && (!isLabel(heir.Namespace) || !isLabel(heir.Name)) {
		c.fault("metadata.annotations["+v1.HandoverAnnotation+"]",
			"%s does not name a Repository; write NAMESPACE/NAME", v1.HandoverAnnotation)
	}
	if apivalidation.ValidateAnnotationsSize(object.GetAnnotations()) != nil {
		c.fault("metadata.annotations",
			"the annotations are larger than the limit of %d bytes; shorten them",
			apivalidation.TotalAnnotationSizeLimitB)
	}
}

// name checks a field that must name an object.
func (c *checker) name(field, name string) {
	if name == "" {
		c.fault(field, "%s is missing; set it", strings.TrimPrefix(field, "spec."))
	} else if !isName(name) {
		c.fault(field, "%.80q is not a valid name; use lower-case letters, digits, - and ., with a letter or digit at both ends", name)
	}
}

func (c *checker) key(field, key string) {
	if len(validation.IsConfigMapKey(key)) > 0 {
		c.fault(field, "%.80q is not a valid key; use letters, digits, -, _ and .", key)
	}
}

func oneOf[T ~string](c *checker, field string, value T, allowed ...T) {
	if value == "" || slices.Contains(allowed, value) {
		return
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	c.fault(field, "%s cannot be %.80q; %s", leaf(field), value, suggest.OneOf(string(value), names))
}

func (c *checker) between(field string, value *int32, least, most int32) {
	if value != nil && (*value < least || *value > most) {
		c.fault(field, "%s is %d; write a number from %d to %d", leaf(field), *value, least, most)
	}
}

func (c *checker) atLeast(field string, value *int32, least int32) {
	if value != nil && *value < least {
		c.fault(field, "%s is %d; write %d or more", leaf(field), *value, least)
	}
}

func (c *checker) duration(field string, value v1.Duration, zeroIsAllowed bool) {
	if value == "" {
		return
	}
	parsed, err := time.ParseDuration(string(value))
	if err != nil || len(value) > 32 || !durationForm.MatchString(string(value)) {
		c.fault(field,
			"%s is %.80q, which is not a duration; write it with ms, s, m or h, such as 30s or 1h30m",
			leaf(field), value)
	} else if parsed == 0 && !zeroIsAllowed {
		c.fault(field, "%s is zero; write a longer time, or leave it out", leaf(field))
	}
}

func (c *checker) inputs(outer string, in v1.Inputs) {
	seen := map[string]bool{}
	for i, variable := range in.Env {
		field := fmt.Sprintf("%s.env[%d]", outer, i)
		if seen[variable.Name] {
			c.fault(field+".name", "the variable %s is set twice; remove one", variable.Name)
		}
		seen[variable.Name] = variable.Name != ""
		c.variable(field, variable)
	}
	for i, from := range in.EnvFrom {
		field := fmt.Sprintf("%s.envFrom[%d]", outer, i)
		if from.Prefix != "" {
			c.variableName(field+".prefix", from.Prefix)
		}
		switch {
		case (from.SecretRef == nil) == (from.ConfigMapRef == nil):
			c.fault(field, "an item of envFrom needs one source; set secretRef or configMapRef")
		case from.SecretRef != nil:
			c.name(field+".secretRef.name", from.SecretRef.Name)
		default:
			c.name(field+".configMapRef.name", from.ConfigMapRef.Name)
		}
	}
	for i, name := range in.Secrets {
		c.name(fmt.Sprintf("%s.secrets[%d]", outer, i), name)
	}
	for i, name := range in.ConfigMaps {
		c.name(fmt.Sprintf("%s.configMaps[%d]", outer, i), name)
	}
}

func (c *checker) variableName(field, name string) {
	if !variableName.MatchString(name) {
		c.fault(field, "%.80q cannot name a variable; use printable ASCII without =", name)
	} else if strings.HasPrefix(name, reservedPrefix) {
		c.fault(field, "%s is reserved, as are all names that start with %s; choose another", name, reservedPrefix)
	}
}

func (c *checker) variable(field string, variable v1.EnvVar) {
	c.variableName(field+".name", variable.Name)
	if strings.Contains(variable.Value, "\x00") {
		c.fault(field+".value",
			"the value of %s has a zero byte, which no variable can hold; encode it", variable.Name)
	} else if len(variable.Name)+1+len(variable.Value) > maxVariableBytes {
		c.fault(field+".value",
			"the variable is larger than the limit of 128 KiB; put the value in a ConfigMap, and read it as a file")
	}
	from := variable.ValueFrom
	if from == nil {
		return
	}
	if variable.Value != "" {
		c.fault(field+".valueFrom", "%s has both value and valueFrom; keep one", variable.Name)
	}
	ref, refField := from.SecretKeyRef, field+".valueFrom.secretKeyRef"
	if ref == nil {
		ref, refField = from.ConfigMapKeyRef, field+".valueFrom.configMapKeyRef"
	}
	if (from.SecretKeyRef == nil) == (from.ConfigMapKeyRef == nil) {
		c.fault(field+".valueFrom", "valueFrom needs one source; set secretKeyRef or configMapKeyRef")
		return
	}
	c.name(refField+".name", ref.Name)
	c.key(refField+".key", ref.Key)
}

func (c *checker) resources(field string, resources *v1.Resources) {
	if resources == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		c.quantity(fmt.Sprintf("%s.limits[%s]", field, name), name, resources.Limits[name])
	}
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		field, request := fmt.Sprintf("%s.requests[%s]", field, name), resources.Requests[name]
		c.quantity(field, name, request)
		if limit, ok := resources.Limits[name]; ok && request.Cmp(limit) > 0 {
			c.fault(field, "the request for %s, %s, is above its limit of %s; lower it", name, &request, &limit)
		}
	}
}

func (c *checker) quantity(field string, name corev1.ResourceName, amount resource.Quantity) {
	usual := []string{"cpu", "memory", "ephemeral-storage"}
	switch {
	case !slices.Contains(usual, string(name)) && !strings.Contains(string(name), "/") &&
		!strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		c.fault(field, "unknown resource %q; %s", name, suggest.OneOf(string(name), usual))
	case amount.Sign() < 0:
		c.fault(field, "%s is negative; write an amount such as 256Mi or 500m", name)
	case name == corev1.ResourceMemory && amount.Sign() > 0 && amount.CmpInt64(1_000_000) < 0:
		c.fault(field, "memory is %s, which is under a megabyte; write it in Mi or Gi, such as 256Mi", &amount)
	}
}

// parseHTTP returns nil unless the text is an http or https URL with a host.
func parseHTTP(text string) *url.URL {
	parsed, err := url.Parse(text)
	// Parse makes the scheme lower case, and the API server wants it written so.
	if err != nil || parsed.Hostname() == "" || !httpScheme.MatchString(text) {
		return nil
	}
	return parsed
}
