package controlplane_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/deploy/controlplane"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/test/support/need"
)

// writerVariable makes the test binary a process that writes until it is killed.
const writerVariable = "CONTROLPLANE_TEST_WRITER"

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerVariable); dir != "" {
		fmt.Fprintln(os.Stderr, writeForever(dir))
		os.Exit(1)
	}
	if need.SlowSuite("an API server") {
		m.Run()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, dir string) *controlplane.ControlPlane {
	t.Helper()
	// The context bounds only the start.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	plane, err := controlplane.Start(ctx, controlplane.Config{Dir: dir, Log: quiet})
	must(t, err)
	t.Cleanup(func() { must(t, plane.Close()) })
	return plane
}

func connect(t testing.TB, config *rest.Config) *kube.Cluster {
	t.Helper()
	cluster, err := kube.Connect(t.Context(), config, kube.SystemNamespace)
	must(t, err)
	return cluster
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(content)
}

func fill(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

func wantRefusal(t *testing.T, dir, says string) {
	t.Helper()
	plane, err := controlplane.Start(t.Context(), controlplane.Config{Dir: dir, Log: quiet})
	if err == nil {
		must(t, plane.Close())
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want a refusal that says %q", err, says)
	}
}

func TestARestartKeepsObjectsAndCredentials(t *testing.T) {
	// Far too long for the path of a socket.
	dir := filepath.Join(t.TempDir(), strings.Repeat("long name ", 20), strings.Repeat("é", 100))
	first := start(t, dir)
	secret := &corev1.Secret{ObjectMeta: named("a")}
	cluster := connect(t, first.Config())
	must(t, cluster.Create(t.Context(), secret))
	must(t, cluster.OnChange(t.Context(), secret, func(_, _ client.Object) {})) // An open watch must not hold up Close.
	kubeconfig := read(t, dir, "kubeconfig")
	for name, want := range map[string]fs.FileMode{".": 0o700, "kubeconfig": 0o600, "controlplane": 0o700} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
	wantRefusal(t, dir, "in use by another gitfn")
	must(t, first.Close())

	second := start(t, dir)
	if read(t, dir, "kubeconfig") != kubeconfig || read(t, dir, "format") != "1\n" {
		t.Error("the kubeconfig or the format has changed")
	}
	must(t, connect(t, first.Config()).Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
	must(t, second.Close())

	squatter, err := net.Listen("tcp", strings.TrimPrefix(first.Config().Host, "https://"))
	must(t, err)
	defer squatter.Close()
	start(t, dir)
	moved, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "kubeconfig"))
	must(t, err)
	must(t, connect(t, moved).Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
}

func TestFoldersThatAreRefusedStayUntouched(t *testing.T) {
	for name, tc := range map[string]struct{ file, content, says string }{
		"someone's files": {
			"notes.txt", "", `not a gitfn data directory, and is not empty (it holds "notes.txt")`,
		},
		"someone's own format file": {"format", "A4", "not a gitfn data directory"},
		"a newer format":            {"format", "2\n", "has format 2, and this gitfn reads only up to 1; upgrade"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			fill(t, dir, map[string]string{tc.file: tc.content})
			wantRefusal(t, dir, tc.says)
			if entries, _ := os.ReadDir(dir); len(entries) != 1 || read(t, dir, tc.file) != tc.content {
				t.Errorf("the folder now holds %v", entries)
			}
		})
	}
}

func TestFoldersThatAreTaken(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"a new volume":             {"lost+found/x": "", ".DS_Store": ""},
		"killed before the format": {".lock": "", ".format.new": ""},
		"killed while etcd was founded": {
			"format": "1\n", "controlplane/etcd.unfinished": "", "controlplane/etcd/member/snap/db": "half",
		},
		"used by other parts": {"format": "1\n", "storage/a": ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			fill(t, dir, files)
			start(t, dir)
		})
	}
}

func TestDamageIsAnErrorAndNothingIsDeleted(t *testing.T) {
	for file, says := range map[string]string{
		"controlplane/etcd/member/snap/db": "restore the data directory from a backup",
		"controlplane/access.json":         "delete it to get new credentials",
	} {
		t.Run(file, func(t *testing.T) {
			dir, damaged := t.TempDir(), strings.Repeat("damaged", 10_000)
			must(t, start(t, dir).Close())
			fill(t, dir, map[string]string{file: damaged})
			wantRefusal(t, dir, says)
			if read(t, dir, file) != damaged {
				t.Error("the file was replaced")
			}
		})
	}
}

func TestAStartCanBeCancelledAtAnyPoint(t *testing.T) {
	dir := t.TempDir()
	for patience := time.Duration(0); ; patience += patience/4 + 2*time.Millisecond {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		plane, err := controlplane.Start(ctx, controlplane.Config{Dir: dir, Log: quiet})
		expired := ctx.Err() != nil
		cancel()
		if err == nil {
			must(t, plane.Close())
			return
		}
		if !expired && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %s: %v", patience, err)
		}
	}
}

func TestOnlyTheTokenGetsIn(t *testing.T) {
	plane := start(t, t.TempDir())
	for token, want := range map[string]int{
		"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, plane.Config().BearerToken: http.StatusOK,
	} {
		config := plane.Config()
		config.BearerToken = token
		web, err := rest.HTTPClientFor(config)
		must(t, err)
		for _, path := range []string{"/api/v1/secrets", "/apis/gitfn.dev/v1/functions", "/openapi/v3", "/readyz"} {
			resp, err := web.Get(config.Host + path)
			must(t, err)
			resp.Body.Close()
			if resp.StatusCode != want {
				t.Errorf("%s with token %q: %s, want %d", path, token, resp.Status, want)
			}
		}
	}
}

// writeForever prints the name of each object once its write is acknowledged.
func writeForever(dir string) error {
	ctx := context.Background()
	plane, err := controlplane.Start(ctx, controlplane.Config{Dir: dir, Log: slog.Default()})
	if err != nil {
		return err
	}
	cluster, err := kube.Connect(ctx, plane.Config(), kube.SystemNamespace)
	for err == nil {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", GenerateName: "c"}}
		if err = cluster.Create(ctx, object); err == nil {
			fmt.Println(object.Name)
		}
	}
	return err
}

func TestAcknowledgedWritesSurviveAKill(t *testing.T) {
	dir := t.TempDir()
	var acknowledged []string
	// The last round goes past a snapshot of etcd's log.
	for _, writes := range []int{1, 50, 600} {
		writer := exec.CommandContext(t.Context(), os.Args[0])
		var terminal bytes.Buffer
		writer.Env, writer.Stderr = append(os.Environ(), writerVariable+"="+dir), &terminal
		out, err := writer.StdoutPipe()
		must(t, err)
		must(t, writer.Start())
		for lines := bufio.NewScanner(out); lines.Scan(); {
			acknowledged = append(acknowledged, lines.Text())
			if writes--; writes == 0 {
				must(t, writer.Process.Kill())
			}
		}
		if err := writer.Wait(); writes > 0 || terminal.Len() > 0 {
			t.Fatalf("the writer ended with %v, and printed:\n%s", err, &terminal)
		}
	}
	cluster := connect(t, start(t, dir).Config())
	for _, name := range acknowledged {
		must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, &corev1.ConfigMap{}))
	}
}
