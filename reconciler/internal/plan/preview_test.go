package plan

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/release"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
)

// previewOf returns the input for a preview of specs that production serves too.
func previewOf(t *testing.T, yaml string, secrets bool) Input {
	state := serving(t, map[string]string{"main": yaml})
	state.Previews = map[string]*live.Channel{"try": {Repository: state.Channels["main"].Repository, Preview: &v1.ChannelPreview{}}}
	return Input{
		Commit: load(t, yaml), Channel: "try", State: state, Preview: &v1.VersionPreview{Channel: "try", Secrets: secrets},
		HasSecret: func(key client.ObjectKey) bool { return key.Name != "db.preview" && key.Name != "broker.preview" },
	}
}

func TestPreviewGetsNothingOfProductions(t *testing.T) {
	const podSpec = `podSpec: {serviceAccountName: prod, volumes: [{name: a, secret: {secretName: tls}}, {name: b, projected: {sources: [{serviceAccountToken: {path: t}}, {secret: {name: tls}}]}}],
    containers: [{name: runtime, envFrom: [{secretRef: {name: tls}}], env: [{name: A, valueFrom: {secretKeyRef: {name: tls, key: k}}}]}]}`
	yaml := harness.Environment("node", podSpec) + harness.Function("a", "node", "one.js", "minInstances: 2", "secrets: [db, mail]") +
		harness.Object("MessageQueueTrigger", "q", "functionRef: {name: a}", "topic: t", "broker: {type: nats, servers: ['b:1'], secretRef: {name: broker}}")

	in := previewOf(t, yaml, false)
	p := Make(in)
	if len(p.Problems) > 0 || len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0].Message, "without the Secret db;") {
		t.Fatal(p.Problems, p.Warnings)
	}
	job := p.Jobs[0]
	if job.Version.Name == in.State.Channels["main"].Owned.Versions[0] || job.Limits.MinInstances != 0 || job.Replaces != "" {
		t.Errorf("the job is %+v", job)
	}
	for _, raw := range [][]byte{job.Version.Spec.PodSpec.Raw, p.Content.Environments[0].Spec.PodSpec.Raw} {
		if text := string(raw); strings.Count(text, `"tls.preview"`) != 4 || strings.Count(text, `"optional":true`) != 4 || strings.Contains(text, "serviceAccount") {
			t.Errorf("the podSpec is %s", text)
		}
	}
	if name := p.Content.QueueTriggers[0].Spec.Broker.SecretRef.Name; name != "broker.preview" {
		t.Errorf("the broker's Secret is %s", name)
	}
	if *in.Commit.Functions[0].Spec.MinInstances != 2 || in.Commit.QueueTriggers[0].Spec.Broker.SecretRef.Name != "broker" {
		t.Error("the commit, which loads share, was changed")
	}

	trusted := Make(previewOf(t, yaml, true))
	if len(trusted.Warnings) > 0 || !strings.Contains(string(trusted.Jobs[0].Version.Spec.PodSpec.Raw), "prod") ||
		trusted.Content.QueueTriggers[0].Spec.Broker.SecretRef.Name != "broker" {
		t.Errorf("with secrets, the plan is %+v", trusted)
	}
}

func TestPreviewHasNoGrants(t *testing.T) {
	in := previewOf(t, harness.Environment("node", "podSpec: {volumes: [{name: a, hostPath: {path: /var}}]}")+harness.Function("a", "node", "one.js"), false)
	p := Make(in)
	if len(p.Problems) != 1 || !strings.Contains(p.Problems[0].Message, "cannot have podSpec.volumes[0].hostPath,") {
		t.Error(p.Problems)
	}
	if p.Outdated(in.Commit, in.Channel, in.State, false) {
		t.Error("the plan would be made again and again")
	}
}

func TestPreviewGetsItsOwnCopyOfAPinnedVersion(t *testing.T) {
	yaml := harness.Environment("node") + harness.Function("a", "node", "one.js")
	old := Make(Input{Commit: load(t, yaml+"  secrets: [db]\n"), State: &live.State{}, Secrets: []*release.Secret{release.NewSecret("default", "db", nil, nil)}})
	version := old.Jobs[0].Version
	in := previewOf(t, yaml+harness.Object("HTTPTrigger", "old", "path: /old", "functionRef: {name: a, version: "+version.Name+"}"), false)
	in.Pins = []*Pinned{{Pin: release.NewPin(version, v1.Limits{}), Secrets: old.Content.Secrets}}
	p := Make(in)
	pin := p.Content.Pins[0]
	if len(old.Content.Secrets) != 1 || len(p.Content.Secrets) != 0 || pin.Spec.Decrypted != nil {
		t.Errorf("production has the Secrets %v, and the preview %v", old.Content.Secrets, p.Content.Secrets)
	}
	if pin.Version == version.Name || pin.Spec.Preview == nil || !pin.Answers(p.Content.HTTPTriggers[1].Target()) || p.Jobs[1].Version.Name != pin.Version {
		t.Errorf("the pin is %+v", pin)
	}
}

func TestChecksAreNoPartOfAVersion(t *testing.T) {
	yaml := harness.Environment("node") + harness.Function("a", "node", "one.js")
	in := Input{Commit: load(t, yaml+"  checks: [{path: /a}]\n"), Channel: "main", State: serving(t, map[string]string{"main": yaml}), Built: func(string) bool { return true }}
	if jobs := Make(in).Jobs; len(jobs) > 0 {
		t.Errorf("a new check gives the jobs %v", jobs)
	}
}
