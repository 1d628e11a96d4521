package main

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/deploy/controlplane"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/test/support/apiserver"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// served is a running `gitfn serve`.
type served struct {
	admin, internal, logFile string
}

// startPart runs a part until the test ends. It must then stop cleanly, having logged only JSON.
func startPart(t *testing.T, kubeconfig, name, part string) served {
	s := served{"127.0.0.1:" + need.Port(t), "127.0.0.1:" + need.Port(t), filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(s.logFile)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command("gitfn", "serve", part, "--kubeconfig", kubeconfig, "--data", t.TempDir(),
		"--admin-listen", s.admin, "--listen", "127.0.0.1:0", "--internal-listen", s.internal)
	cmd.Env = append(os.Environ(), "POD_NAMESPACE="+kube.SystemNamespace, "POD_NAME="+name, "POD_IP=127.0.0.1")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("%s: %v\n%s", name, err, s.log())
		}
		for line := range strings.Lines(s.log()) {
			if !json.Valid([]byte(line)) {
				t.Errorf("%s logged %q", name, line)
			}
		}
	})
	return s
}

func (s served) log() string {
	content, _ := os.ReadFile(s.logFile)
	return string(content)
}

func (s served) get(path, token string) (status int, body string) {
	req, _ := http.NewRequest(http.MethodGet, "http://"+s.admin+path, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	content, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(content)
}

func (s served) passes(probe string) bool {
	status, _ := s.get(probe, "")
	return status == http.StatusOK
}

func TestPartsWaitForTheReconcilerAndOutliveTheAPIServer(t *testing.T) {
	data := t.TempDir()
	need.Slow(t, "an API server")
	plane, err := controlplane.Start(t.Context(), controlplane.Config{
		Dir: data,
		Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	stopAPI := sync.OnceValue(plane.Close)
	t.Cleanup(func() { _ = stopAPI() })
	definitions := apiextensions.NewForConfigOrDie(plane.Config()).CustomResourceDefinitions()
	outdated, err := definitions.Get(t.Context(), "functions.gitfn.dev", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	delete(outdated.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, "entrypoint")
	if _, err := definitions.Update(t.Context(), outdated, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}

	timer := startPart(t, local.Kubeconfig(data), "timer", "timer")
	poll.Until(t, "the timer says what it waits for", func() bool {
		return strings.Contains(timer.log(), "waiting for the Secret gitfn-key")
	})
	if !timer.passes("/healthz") || timer.passes("/readyz") {
		t.Error("a part that waits must be healthy, and not ready")
	}
	all := []served{
		timer, startPart(t, local.Kubeconfig(data), "a", "reconciler"),
		startPart(t, local.Kubeconfig(data), "b", "reconciler"),
	}
	for _, part := range all {
		poll.Until(t, "a part is ready", func() bool { return part.passes("/readyz") })
	}
	updated, err := definitions.Get(t.Context(), outdated.Name, metav1.GetOptions{})
	if err != nil ||
		updated.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["entrypoint"].Type == "" {
		t.Errorf("the CRD was not updated: %v", err)
	}
	secret, err := connect.FindAdminSecret(t.Context(), plane.Config(), "")
	if err != nil {
		t.Fatal(err)
	}
	for _, reconciler := range all[1:] {
		if status, body := reconciler.get("/api/status", string(secret.Data[api.TokenKey])); status != http.StatusOK {
			t.Errorf("with the token: %d %s", status, body)
		}
		if status, _ := reconciler.get("/api/status", "wrong"); status != http.StatusUnauthorized {
			t.Errorf("with a wrong token: %d", status)
		}
	}

	if err := stopAPI(); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "the leader gives up", func() bool {
		return strings.Contains(all[1].log()+all[2].log(), "stopped leading")
	})
	for _, part := range all {
		if !part.passes("/healthz") || !part.passes("/readyz") || !part.passes("/metrics") {
			t.Error("a probe fails without the API server")
		}
	}
}

func TestClientFindsTheOneNamespaceThatHasGitfn(t *testing.T) {
	config := apiserver.Config(t)
	client := core.NewForConfigOrDie(config)
	find := func(namespace, want string) {
		t.Helper()
		secret, err := connect.FindAdminSecret(t.Context(), config, namespace)
		if err == nil && secret.Namespace != want || err != nil && !strings.Contains(err.Error(), want+" ") {
			t.Errorf("got %v, %v; want %q", secret, err, want)
		}
	}
	install := func(namespace string) {
		_, _ = client.Namespaces().Create(t.Context(),
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
			metav1.CreateOptions{})
		_, err := client.Secrets(namespace).Create(t.Context(),
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: api.Secret}}, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
	}
	find("", "install gitfn")
	install("platform")
	find("", "platform")
	install("tenant")
	find("", "pick one")
	find("tenant", "tenant")
	install(kube.SystemNamespace)
	find("", kube.SystemNamespace)
}
