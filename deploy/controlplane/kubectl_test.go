package controlplane_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gitfn.dev/gitfn/test/support/need"
)

func TestKubectl(t *testing.T) {
	path, dir, work := need.Tool(t, "kubectl"), t.TempDir(), t.TempDir()
	cluster := connect(t, start(t, dir).Config())
	must(t, cluster.Create(t.Context(), &corev1.Event{
		ObjectMeta: named("a"), Reason: "Rotated", InvolvedObject: corev1.ObjectReference{Kind: "Secret", Name: "a"},
	}))
	const (
		function = "{apiVersion: gitfn.dev/v1, kind: Function, metadata: {name: hello}, spec: {package: one}}"
		secret   = "{apiVersion: v1, kind: Secret, metadata: {name: applied}, stringData: {key: one}}"
	)
	both := "---\n" + function + "\n---\n" + secret
	fill(t, work, map[string]string{
		"one.yaml":  both,
		"two.yaml":  strings.ReplaceAll(both, "one", "two"),
		"typo.yaml": strings.ReplaceAll(both, "spec: {", "spec: {pakage: a, "),
		"list.yaml": "apiVersion: v1\nkind: List\nitems: [" + function + ", " + secret + "]",
		"editor.sh": `sed s/two/edited/ "$1" >edited && cat edited >"$1"`,
	})
	kubectl := func(args string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), path, strings.Fields(args)...)
		cmd.Dir = work
		cmd.Env = append(os.Environ(), "HOME="+work,
			"KUBECONFIG="+filepath.Join(dir, "kubeconfig"), "KUBE_EDITOR=sh editor.sh")
		return cmd
	}

	// A command that starts with ! must fail.
	for _, step := range []struct{ args, prints string }{
		{"version", `Server Version: v1\.\d+`},
		{"api-resources", `(?s)configmaps +cm.*secrets.*leases.*functions +fn`},
		{"get ns", `default +Active.*\ngitfn-system +Active`},
		{"create namespace shop", "created"},
		{"create secret generic db --from-literal=url=a -n shop", "created"},
		{"create configmap flags --from-literal=a=1 --from-literal=b=2", "created"},
		{
			"get secrets,cm,events,leases -A",
			`(?s)shop +secret/db +Opaque +1.*default +configmap/flags +2.*Rotated +secret/a`,
		},
		{"describe secret db -n shop", `url: +1 bytes`},
		{"apply -f one.yaml", `^function.gitfn.dev/hello created\nsecret/applied created\n$`},
		{"apply -f two.yaml", `^function.gitfn.dev/hello configured\nsecret/applied configured\n$`},
		{"edit fn hello", "edited"},
		{"get fn", `NAME +.*READY.*\nhello +edited`},
		{"! apply --server-side -f one.yaml", "conflict"},
		{
			"apply --server-side --force-conflicts -f one.yaml",
			`(?s)hello serverside-applied.*applied serverside-applied`,
		},
		{"get secret applied -o jsonpath={.data.key}", "^b25l$"},
		{"apply -f list.yaml", `(?s)hello.*applied`},
		{"! apply -f typo.yaml", `unknown field "spec.pakage"`},
		{`patch cm flags -p {"data":{"a":null}}`, "patched"},
		{
			`patch fn hello --type merge --subresource status -p {"status":{"conditions":[{"type":"Ready","status":"True","reason":"Live","message":"","lastTransitionTime":"2027-01-01T00:00:00Z"}]}}`,
			"patched",
		},
		{"wait --for condition=Ready fn/hello --timeout 1m", "condition met"},
		{"get gitfn -A", `default +(function.gitfn.dev/)?hello`},
		{"describe fn hello", `Package: +one`},
		{"explain function.spec.timeout", `FIELD: timeout <string>`},
		{"explain secret", `(?s)immutable\s+<boolean>.*stringData\s+<map\[string\]string>`},
		{"explain timetrigger.spec --output plaintext-openapiv2", `cron\s+<string>`},
		{"delete -f one.yaml", `(?s)"hello" deleted.*"applied" deleted`},
		{"! get fn hello", "NotFound"},
	} {
		args, mustFail := strings.CutPrefix(step.args, "! ")
		out, err := kubectl(args).CombinedOutput()
		if (err != nil) != mustFail || !regexp.MustCompile(step.prints).Match(out) {
			t.Errorf("kubectl %s: %v, want output that matches %s:\n%s", step.args, err, step.prints, out)
		}
	}

	watch := kubectl("get cm -w --no-headers")
	out, err := watch.StdoutPipe()
	must(t, err)
	must(t, watch.Start())
	defer func() { _, _ = watch.Process.Kill(), watch.Wait() }()
	lines := bufio.NewScanner(out)
	lines.Scan()
	must(t, kubectl("create configmap later --from-literal=a=1").Run())
	if lines.Scan(); !regexp.MustCompile(`^later +1 `).MatchString(lines.Text()) {
		t.Errorf("the watch printed %q", lines.Text())
	}
}
