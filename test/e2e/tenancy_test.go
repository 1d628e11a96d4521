package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestHandoverFailsNoRequest(t *testing.T) {
	for _, first := range []string{"giver", "heir"} {
		t.Run("the "+first+" syncs first", func(t *testing.T) {
			giver, heir := newRepo(t, "binary"), gitserver.New(t)
			writeApp(giver, "binary", "giver", "mail", "stays")
			up := serve(t, giver)
			c := typedClient(t, up.Site)
			mail := func() *v1.Function {
				function, err := c.Functions("default").Get(t.Context(), "mail", metav1.GetOptions{})
				must(t)(nil, err)
				return function
			}
			push := func(repo *gitserver.Repo, name string) {
				up.Wait(repo.CommitAndPush("Next"), "--repo", "default/"+name)
			}
			before, stop := mail().UID, harness.SteadyLoad(t, up.URL+"/mail", up.URL+"/stays")

			mark := func() {
				giver.Write("app.yaml", strings.Replace(giver.Read("app.yaml"), "{name: mail}", "{name: mail, annotations: {gitfn.dev/handover: default/heir}}", 1))
				push(giver, "main")
			}
			if first == "giver" {
				mark()
			}
			heir.Write(harness.Handler("binary", "mail", "heir"))
			heir.Write("app.yaml", harness.Function("mail", "default/binary", "mail.sh"))
			taken := heir.CommitAndPush("Take mail")
			repository := &v1.Repository{ObjectMeta: metav1.ObjectMeta{Name: "heir"}, Spec: v1.RepositorySpec{URL: heir.Bare}}
			must(t)(c.Repositories("default").Create(t.Context(), repository, metav1.CreateOptions{}))
			if first == "heir" {
				up.Run("wait", taken, "--repo", "default/heir").Want(t, 1, "app.yaml:", "belongs to Repository default/main")
				mark()
				poll.Until(t, "the conflict clears by itself", func() bool { return up.Status("--repo", "default/heir").State == v1.Live })
			}
			up.Wait(taken, "--repo", "default/heir")

			for _, change := range []func(){
				func() { giver.Write(harness.Handler("binary", "mail", "too late")) },
				func() { writeApp(giver, "binary", "giver", "stays") },
			} {
				change()
				push(giver, "main")
				up.WantBody("/mail", "heir")
				if now := mail(); now.UID != before || now.Labels[v1.RepositoryLabel] != "heir" {
					t.Errorf("the Function was not just relabelled: %+v", now.ObjectMeta)
				}
			}
			stop()
		})
	}
}

func TestLostStorageIsFilledAgain(t *testing.T) {
	repo := newRepo(t, "binary")
	_, code := harness.Handler("binary", "", "loose")
	repo.Write(harness.Handler("binary", "plain", "plain"))
	repo.Write("built/main.sh", "printf source\n")
	// The output differs from build to build, so a version's artifact must be replaced.
	repo.Write("built/make.sh", `mkdir "$DEPLOY_PKG" && printf 'printf built # %s\n' "$$" > "$DEPLOY_PKG/main.sh"`)
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("plain", "binary", "plain.sh", "configMaps: [look]")+
		"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: look}\ndata: {colour: red}\n"+
		harness.Object("Package", "built", "environment: binary", "source: {path: built}", "buildCommand: sh make.sh")+
		harness.Object("Function", "built", "package: built", "entrypoint: main.sh", "route: GET /built"))
	up := serve(t, repo, "--trial", "None") // So the first calls need storage.
	c := typedClient(t, up.Site)
	named := metav1.ObjectMeta{Name: "loose"}
	must(t)(c.Packages("default").Create(t.Context(), &v1.Package{
		ObjectMeta: named, Spec: v1.PackageSpec{Environment: "binary", Deployment: &v1.Archive{Literal: []byte(code)}},
	}, metav1.CreateOptions{}))
	must(t)(c.Functions("default").Create(t.Context(), &v1.Function{ObjectMeta: named, Spec: v1.FunctionSpec{Package: "loose", Route: "GET /loose"}}, metav1.CreateOptions{}))
	up.AwaitBody("/loose", "loose")

	// What serves is not the head, whose files are others.
	repo.Write("app.yaml", harness.Function("plain", "nothing", "plain.sh"))
	repo.Remove("built/make.sh")
	up.Run("wait", repo.CommitAndPush("Break it")).Want(t, 1)

	storage := filepath.Join(up.Data, "storage")
	count := func(pattern string) int {
		found, _ := filepath.Glob(filepath.Join(storage, "objects", pattern)) // The patterns are well formed.
		return len(found)
	}
	isWhole := func() bool { return count("builds/sentinel") == 1 }
	poll.Until(t, "storage is marked as whole", isWhole)
	stored := count("sha256/*")
	// In one step, as a volume is replaced.
	must(t)(nil, os.Rename(storage, storage+".lost"))
	poll.Until(t, fmt.Sprintf("storage has its %d archives again", stored), func() bool { return isWhole() && count("sha256/*") == stored })

	for _, name := range []string{"plain", "built", "loose"} {
		up.WantBody("/"+name, name)
	}
}

func TestDamagedArchivesAreMadeAgain(t *testing.T) {
	repo := newRepo(t, "binary")
	repo.Write(harness.Handler("binary", "plain", "plain"))
	repo.Write("built/main.sh", "printf source\n")
	repo.Write("built/make.sh", `mkdir "$DEPLOY_PKG" && echo 'printf built' > "$DEPLOY_PKG/main.sh"`)
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("plain", "binary", "plain.sh", "configMaps: [look]")+
		"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: look}\ndata: {colour: red}\n"+
		harness.Object("Package", "built", "environment: binary", "source: {path: built}", "buildCommand: sh make.sh")+
		harness.Object("Function", "built", "package: built", "entrypoint: main.sh", "route: GET /built"))
	up := serve(t, repo, "--trial", "None") // So the first calls need storage.
	archives, err := filepath.Glob(filepath.Join(up.Data, "storage", "objects", "sha256", "*"))
	if err != nil || len(archives) < 4 {
		t.Fatalf("storage has the archives %q: %v", archives, err)
	}
	for _, archive := range archives {
		must(t)(nil, os.WriteFile(archive, bytes.Repeat([]byte("printf damaged\n"), 10_000), 0o600))
	}
	for _, name := range []string{"plain", "built"} {
		up.WantBody("/"+name, name)
	}
}

func TestPodSettingsGetOneWarningWithoutPods(t *testing.T) {
	repo := newRepo(t, "binary")
	repo.Write(harness.Handler("binary", "a", "a"))
	repo.Write("app.yaml", harness.Environment("binary", "imagePullSecrets: [pull]", `podSpec: {nodeSelector: {z: "<1>", a: b}, hostNetwork: true}`)+
		harness.Function("a", "binary", "a.sh"))
	up := serve(t, repo)
	up.WantBody("/a", "a")
	if output := up.Run("status").Want(t, 0, "podSpec, imagePullSecrets"); strings.Count(output, "has no pods") != 1 {
		t.Errorf("want one warning:\n%s", output)
	}
	repo.Write("README", "No spec changes.")
	up.Wait(repo.CommitAndPush("Again"))
	environment, err := typedClient(t, up.Site).Environments("default").Get(t.Context(), "binary", metav1.GetOptions{})
	if err != nil || environment.Generation != 1 {
		t.Errorf("the mirror saw drift: %+v, %v", environment, err)
	}
}
