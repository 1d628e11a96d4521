package specs

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	maxPreviews = 100
	maxSteps    = 20
	// maxDomain leaves room in a host for a branch's label.
	maxDomain = 253 - 64
)

// notBranches finds what no branch's name can hold.
var notBranches = regexp.MustCompile(`[\x00-\x20\x7f~^:[\\]|\.\.`)

func (c *checker) repository(spec *v1.RepositorySpec) {
	if spec.URL == "" {
		c.fault("spec.url", "url is missing; set it to the git repository's address")
	}
	if spec.Branch != "" && spec.Tag != "" {
		c.fault("spec.tag", "both branch and tag are set; keep one")
	}
	c.duration("spec.interval", spec.Interval, false)
	c.secretRef("spec.secretRef", spec.SecretRef)
	c.secretRef("spec.proxySecretRef", spec.ProxySecretRef)
	c.secretRef("spec.webhookSecretRef", spec.WebhookSecretRef)
	if spec.Verify != nil {
		c.secretRef("spec.verify.secretRef", &spec.Verify.SecretRef)
	}
	if spec.Decryption != nil {
		c.secretRef("spec.decryption.secretRef", &spec.Decryption.SecretRef)
	}
	if _, err := route.Parse(v1.HTTPTriggerSpec{Path: "/", Host: spec.Host}); err != nil {
		c.fault("spec.host", "%s", routeError(err).Message)
	}
	oneOf(c, "spec.trial", spec.Trial, v1.TrialChanged, v1.TrialAll, v1.TrialNone)
	oneOf(c, "spec.deletionPolicy", spec.DeletionPolicy, v1.Delete, v1.Orphan)
	if spec.CommitStatus != nil {
		c.commitStatus(spec.CommitStatus)
	}
	if spec.Previews != nil {
		c.previews(spec.Previews)
	}
	if spec.Rollout != nil {
		c.rollout(spec.Rollout)
	}
}

func (c *checker) secretRef(field string, ref *v1.SecretReference) {
	if ref != nil {
		c.name(field+".name", ref.Name)
	}
}

func (c *checker) commitStatus(status *v1.CommitStatus) {
	oneOf(c, "spec.commitStatus.forge", status.Forge, v1.Forges...)
	c.secretRef("spec.commitStatus.secretRef", status.SecretRef)
	if parsed := parseHTTP(status.URL); status.URL != "" && parsed == nil {
		c.fault("spec.commitStatus.url",
			"the url is not an HTTP address; write the repository's web address, starting with https://")
	} else if parsed != nil && parsed.User != nil {
		c.fault("spec.commitStatus.url",
			"the url holds credentials; put the token in a Secret, and name that in secretRef")
	}
}

func (c *checker) previews(previews *v1.Previews) {
	const field = "spec.previews"
	if previews.Branches == "" {
		c.fault(field+".branches", `branches is missing; set it to a pattern such as "feature/*"`)
	} else if notBranches.MatchString(previews.Branches) {
		c.fault(field+".branches",
			`%.80q can match no branch; write a pattern such as "feature/*", in which * matches any text`,
			previews.Branches)
	}
	if domain := previews.Domain; domain != "" && (len(domain) > maxDomain || !isName(strings.ToLower(domain))) {
		c.fault(field+".domain",
			"%.80q is not a domain of at most %d characters; write it like preview.example.com, with no * or port",
			domain, maxDomain)
	}
	if previews.Vars != "" && !fs.ValidPath(path.Clean(previews.Vars)) {
		c.fault(field+".vars", "%.80q is outside the repository; count the path from its root", previews.Vars)
	}
	if previews.Max != 0 {
		c.between(field+".max", &previews.Max, 1, maxPreviews)
	}
}

func (c *checker) rollout(rollout *v1.Rollout) {
	const field = "spec.rollout"
	if len(rollout.Steps) > maxSteps {
		c.fault(field+".steps", "steps has more than the limit of %d items; remove some", maxSteps)
	}
	for i, step := range rollout.Steps {
		if at := fmt.Sprintf("%s.steps[%d]", field, i); step < 1 || step > 100 {
			c.fault(at, "a step is %d; write a percentage from 1 to 100", step)
		} else if i > 0 && step <= rollout.Steps[i-1] {
			c.fault(at, "the step %d follows %d; write rising percentages, such as [10, 50]", step,
				rollout.Steps[i-1])
		}
	}
	c.duration(field+".interval", rollout.Interval, false)
	c.duration(field+".maxSlowdown", rollout.MaxSlowdown, true)
	if rollout.MinRequests != 0 {
		c.atLeast(field+".minRequests", &rollout.MinRequests, 1)
	}
	c.between(field+".maxErrorPercent", rollout.MaxErrorPercent, 0, 100)
}
