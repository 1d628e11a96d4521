package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/harness"
	old "gitfn.dev/gitfn/test/support/oldfission"
	"gitfn.dev/gitfn/test/support/poll"
)

func handlerOf(language, text string) []byte {
	_, code := harness.Handler(language, "", text)
	return []byte(code)
}

// v01State has a route that is pinned to an old version. Names and paths start with prefix.
func v01State(prefix string) old.State {
	name, environment := prefix+"_Hello", old.Version(prefix+"-Node", "")
	route := func(path, uid string) old.Object {
		return old.Object{"metadata": old.Version(prefix+"-"+path, ""), "urlpattern": "/" + prefix + "/" + path, "method": "POST", "function": old.Version(name, uid)}
	}
	return old.State{
		"environments": {{"metadata": environment, "runContainerImageUrl": "fission/node-env"}},
		"functions": {
			{"metadata": old.Version(name, "f1"), "environment": environment, "code": handlerOf("node", prefix+" pinned")},
			{"metadata": old.Version(name, "a2"), "environment": environment, "code": handlerOf("node", prefix+" latest")},
		},
		"httptriggers": {route("pinned", "f1"), route("latest", "")},
	}
}

// laterState has one function in a literal, and one in storage.
func laterState(prefix string, storage old.Storage) old.State {
	// The noise makes it too large for a literal.
	noise := strings.Repeat(rand.Text(), 12_000)
	storage["/fission/"+prefix] = old.Zip("shop/api.py", "from shop.words import text\ndef show(): return text", "shop/words.py", "text = '"+prefix+" stored'", "noise.txt", noise)
	route := func(path string) old.Object {
		return old.Trigger(prefix+"-"+path, prefix+"-"+path, old.Object{"relativeurl": "/" + prefix + "/" + path, "method": "POST"})
	}
	return old.State{
		"environments": {old.Environment("python")},
		"packages": {
			old.Package(prefix+"-x1y2", "python", old.Literal(handlerOf("python", prefix+" literal"))),
			old.Package(prefix+"-z3", "python", old.Stored("/fission/"+prefix)),
		},
		"functions":    {old.Function(prefix+"-literal", prefix+"-x1y2", ""), old.Function(prefix+"-stored", prefix+"-z3", "shop.api.show")},
		"httptriggers": {route("literal"), route("stored")},
	}
}

// installFission puts a state into a real API server, as fission.io CRDs. It returns the kubeconfig
// of a front to that server, which adds the one thing that it lacks: a proxy to the storage service.
func installFission(t *testing.T, config *rest.Config, state old.State, storage old.Storage) string {
	client := dynamic.NewForConfigOrDie(config)
	create := func(to dynamic.ResourceInterface, object old.Object) error {
		var decoded unstructured.Unstructured
		text, err := json.Marshal(object)
		must(t)(nil, err)
		must(t)(nil, decoded.UnmarshalJSON(text))
		_, err = to.Create(t.Context(), &decoded, metav1.CreateOptions{})
		return err
	}
	kinds := map[string]string{"environments": "Environment", "packages": "Package", "functions": "Function", "httptriggers": "HTTPTrigger"}
	for plural, kind := range kinds {
		anything := old.Object{"openAPIV3Schema": old.Object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
		must(t)(nil, create(client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}), old.Object{
			"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": old.Object{"name": plural + ".fission.io"},
			"spec": old.Object{
				"group": "fission.io", "scope": "Namespaced", "names": old.Object{"plural": plural, "kind": kind},
				"versions": []any{old.Object{"name": "v1", "served": true, "storage": true, "schema": anything}},
			},
		}))
	}
	for plural, kind := range kinds {
		resource := client.Resource(schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: plural}).Namespace("default")
		for _, object := range state[plural] {
			object["apiVersion"], object["kind"] = "fission.io/v1", kind
			poll.Until(t, "the API server takes a "+kind, func() bool { return create(resource, object) == nil })
		}
	}
	server, err := url.Parse(config.Host)
	must(t)(nil, err)
	proxy, front := httputil.NewSingleHostReverseProxy(server), http.NewServeMux()
	proxy.Transport, err = rest.TransportFor(config)
	must(t)(nil, err)
	const service = "/api/v1/namespaces/fission/services/storagesvc:80/proxy"
	front.Handle("/apis/", proxy)
	front.Handle(service+"/", http.StripPrefix(service, storage))
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	writeFile(t, kubeconfig, fmt.Sprintf("{current-context: old, contexts: [{name: old, context: {cluster: old}}], clusters: [{name: old, cluster: {server: %q}}]}", old.Serve(t, front)))
	return kubeconfig
}

func TestARestoreNamesTheTriggersThatDoNotWork(t *testing.T) {
	repo := newRepo(t, "node")
	writeApp(repo, "node", "from git", "taken")
	up, state, file := serve(t, repo), v01State("old"), filepath.Join(t.TempDir(), "state.json")
	route := state["httptriggers"][0]
	route["urlpattern"], route["method"] = "/taken", "GET"
	state["watches"] = []old.Object{{"metadata": old.Version("pods", ""), "namespace": "default", "objtype": "pod", "function": old.Version("old_Hello", "")}}
	writeFile(t, file, string(state.JSON()))
	up.Run("migrate", "restore", file).Want(t, 1, "/taken belongs to", "has no kind Pod", "objects that failed: 2")
	up.WantBody("/taken", "from git")
}

func TestEveryDumpIsRestoredAndThenAdopted(t *testing.T) {
	repo := newRepo(t, "node", "python")
	repo.Write("README.md", "Nothing yet.")
	up := serve(t, repo)
	dir, storage := t.TempDir(), old.Storage{}
	gitfn := func(args ...string) harness.Result { return harness.Run(t, exec.Command(harness.Binary(), args...)) }
	file := func(name string) string { return filepath.Join(dir, name) }

	gitfn("migrate", "dump", "--file", file("v01"), "--server", old.Serve(t, old.V01(v01State("v01")))).Want(t, 0, "v0.1")
	gitfn("migrate", "dump", "--file", file("tpr"), "--server", old.Serve(t, old.TPR(laterState("tpr", storage), storage))).Want(t, 0, "tpr")
	gitfn("migrate", "dump", "--file", file("crd"), "--kubeconfig", installFission(t, up.RESTConfig(), laterState("crd", storage), storage)).Want(t, 0, "crd")
	clear(storage) // The dumps need it no more.
	writeFile(t, file("v01file"), string(v01State("v01file").JSON()))
	writeFile(t, file("tprfile"), string(laterState("tprfile", storage).JSON()))
	dumps := map[string][]string{"v01": nil, "tpr": nil, "crd": nil, "v01file": nil, "tprfile": {"--storage", old.Serve(t, storage)}}
	restore := func(name string, flags ...string) harness.Result {
		return up.Run(append(append([]string{"migrate", "restore", file(name)}, dumps[name]...), flags...)...)
	}
	store, err := objects.NewStore(up.RESTConfig())
	must(t)(nil, err)
	count := func() (loose, managed int) {
		for _, kind := range kinds.All {
			list, err := store.List(t.Context(), kind, "")
			must(t)(nil, err)
			for _, object := range list {
				if objects.Managed(object) == nil {
					loose++
				} else {
					managed++
				}
			}
		}
		return loose, managed
	}

	for name := range dumps {
		whole := readFile(file(name))
		writeFile(t, file("cut"), whole[:len(whole)-30])
		restore("cut").Want(t, 1, "cut off")
		restore("cut", "--to-dir", file("never")).Want(t, 1, "cut off")
	}
	restore("v01", "--dry-run").Want(t, 0, `renamed from "v01_Hello" to "v01-hello"`, "would create Function default/v01-hello")
	restore("v01", "--dry-run", "--to-dir", file("never")).Want(t, 0, "would create functions/v01-hello.js")
	_, err = os.Stat(file("never"))
	if loose, _ := count(); loose > 0 || err == nil {
		t.Fatalf("a refusal or a dry run has written something (%d objects)", loose)
	}

	var urls []string
	wantAnswer := func(url string, answer harness.Answer) {
		if want := strings.ReplaceAll(strings.TrimPrefix(url, up.URL+"/"), "/", " "); answer.Body != want {
			t.Errorf("%s gives %d %q, want %q", url, answer.Status, answer.Body, want)
		}
	}
	for name := range dumps {
		restore(name).Want(t, 0)
		paths := []string{"literal", "stored"}
		if strings.HasPrefix(name, "v01") {
			paths = []string{"pinned", "latest"}
		}
		for _, path := range paths {
			url := up.URL + "/" + name + "/" + path
			wantAnswer(url, up.Do(http.MethodPost, url, ""))
			urls = append(urls, url)
		}
	}
	// As if it had been cut off, and then as if somebody had made a change.
	must(t)(nil, store.Delete(t.Context(), kinds.HTTPTrigger.New("default", "tpr-stored"), false))
	restore("tpr").Want(t, 0, "Objects written: 1.")
	restore("tpr").Want(t, 0, "Objects written: 0.")
	edited := kinds.Package.New("default", "tpr-literal").(*v1.Package)
	edited.Spec = v1.PackageSpec{Environment: "python", Source: &v1.Archive{Literal: handlerOf("python", "edited")}}
	must(t)(nil, store.Update(t.Context(), edited))
	poll.Until(t, "the edit serves", func() bool { return up.Do(http.MethodPost, "/tpr/literal", "").Body == "edited" })
	restore("tpr").Want(t, 1, "exist and differ", "Package default/tpr-literal")
	restore("tpr", "--overwrite").Want(t, 0, "Objects written: 1.")
	wantAnswer(up.URL+"/tpr/literal", up.Do(http.MethodPost, "/tpr/literal", ""))
	restored, _ := count()

	// Each dump has its own environments.yaml, so in one repository each gets a folder.
	for name := range dumps {
		restore(name, "--to-dir", filepath.Join(repo.Work, name)).Want(t, 0)
		restore(name, "--to-dir", filepath.Join(repo.Work, name)).Want(t, 0, ": 0.")
		gitfn("validate", filepath.Join(repo.Work, name)).Want(t, 0)
	}
	stop := harness.SteadyLoad(t, urls...)
	commit := repo.CommitAndPush("Adopt")
	up.Wait(commit)
	for _, url := range urls {
		answer := up.Do(http.MethodPost, url, "")
		if wantAnswer(url, answer); answer.Revision() != commit {
			t.Errorf("%s is answered by the revision %q", url, answer.Revision())
		}
	}
	stop()
	if loose, managed := count(); loose != 0 || managed != restored {
		t.Errorf("%d objects are loose and %d managed, want 0 and %d", loose, managed, restored)
	}
	restore("crd").Want(t, 0, "git manages it", "Objects written: 0.")
}
