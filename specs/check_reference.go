package specs

import (
	"regexp"

	v1 "gitfn.dev/gitfn/specs/v1"
)

const maxWeights = 100

// notRevision finds what git allows in no tag, which rules out expressions such as HEAD~1 too.
var notRevision = regexp.MustCompile(`[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|^[-/]|[/.]$|^(HEAD|@)$`)

// targetField returns the field in which a reference names a function.
func targetField(ref v1.FunctionReference, name string) string {
	if len(ref.Weights) > 0 {
		return "spec.functionRef.weights[" + name + "]"
	}
	return "spec.functionRef.name"
}

func (c *checker) functionRef(ref v1.FunctionReference) {
	const field = "spec.functionRef"
	switch {
	case len(ref.Weights) > 0:
		c.weights(ref)
		return
	case ref.Revision != "" && ref.Version != "":
		c.fault(field+".version", "both revision and version are set; keep one")
	case ref.Version != "":
		c.name(field+".version", ref.Version)
	case len(ref.Revision) > 255 || notRevision.MatchString(ref.Revision):
		c.fault(field+".revision",
			"%.80q is neither a commit's hash nor a tag; write one of those, so that the pin stays put",
			ref.Revision)
	}
	c.name(field+".name", ref.Name)
}

func (c *checker) weights(ref v1.FunctionReference) {
	const field = "spec.functionRef"
	if ref.Name != "" {
		c.fault(field+".weights", "both name and weights are set; keep one")
	} else if ref.Pinned() {
		c.fault(field+".weights",
			"weights follow the latest version of each function; remove revision and version, or use name")
	}
	if len(ref.Weights) > maxWeights {
		c.fault(field+".weights", "weights has more than the limit of %d functions; remove some", maxWeights)
		return
	}
	allZero := true
	for _, name := range ref.Names() {
		c.name(targetField(ref, name), name)
		if weight := ref.Weights[name]; weight < 0 {
			c.fault(targetField(ref, name), "the weight of %.80s is %d; write 0 or more", name, weight)
		}
		allZero = allZero && ref.Weights[name] == 0
	}
	if allZero {
		c.fault(field+".weights", "every weight is 0, so no function would be called; raise one")
	}
}
