package dump

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	old "gitfn.dev/gitfn/test/support/oldfission"
)

func read(content []byte, opts Options) (*Dump, error) {
	return Read(bytes.NewReader(content), int64(len(content)), opts)
}

func mustRead(t *testing.T, content []byte, opts Options) *Dump {
	t.Helper()
	d, err := read(content, opts)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// take dumps a controller, and returns the file.
func take(t testing.TB, controller http.Handler) (content []byte, broken []string) {
	t.Helper()
	api, name := &Server{URL: old.Serve(t, controller), Timeout: time.Minute}, filepath.Join(t.TempDir(), "dump")
	source, err := api.Probe(t.Context())
	if err == nil {
		broken, err = Fission{Source: source, API: api, Progress: io.Discard}.Take(t.Context(), name)
	}
	if err == nil {
		content, err = os.ReadFile(name)
	}
	if err != nil {
		t.Fatal(err)
	}
	return content, broken
}

// v01 has the versions a and then b of one function, and a route for each uid.
func v01(uids ...string) old.State {
	s := old.State{
		"environments": {{"metadata": old.Version("node", ""), "runContainerImageUrl": "fission/node-env"}},
	}
	for _, uid := range []string{"a", "b"} {
		s["functions"] = append(s["functions"], old.Object{
			"metadata":    old.Version("f", uid),
			"environment": old.Version("node", ""),
			"code":        []byte("code " + uid),
		})
	}
	for _, uid := range uids {
		s["httptriggers"] = append(s["httptriggers"], old.Object{
			"metadata":   old.Version("to"+uid, ""),
			"urlpattern": "/" + uid,
			"function":   old.Version("f", uid),
		})
	}
	return s
}

func tpr() (old.State, old.Storage) {
	return old.State{
		"environments": {old.Environment("node")},
		"packages": {old.Package("p", "node", old.Stored("/a b&c")),
			old.Package("q", "node", old.Literal([]byte("literal")))},
		"functions":    {old.Function("f", "p", "")},
		"httptriggers": {old.Trigger("r", "f", old.Object{"relativeurl": "/r", "method": "GET"})},
	}, old.Storage{"/a b&c": []byte("stored")}
}

// routes returns the code that each route leads to.
func routes(t *testing.T, d *Dump) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, o := range d.Objects {
		if o.Kind != "HTTPTrigger" {
			continue
		}
		var code strings.Builder
		if function := o.Needs[0]; function.Blocked != nil {
			code.WriteString("blocked")
		} else if err := d.CopyCode(t.Context(), &code, function.Needs[0].Spec.In("deployment"), nil); err != nil {
			t.Fatal(err)
		}
		found[o.Spec.Text("relativeurl")] = code.String()
	}
	return found
}

func TestTheLatestVersion(t *testing.T) {
	want := map[string]string{"/": "code b", "/a": "code a", "/b": "code b"}
	marked, _ := take(t, old.V01(v01("", "a", "b")))
	same(t, want, routes(t, mustRead(t, marked, Options{})))

	unmarked := v01("", "a", "b").JSON()
	same(t, want, routes(t, mustRead(t, unmarked, Options{Latest: map[string]string{"f": "b"}})))
	want["/"] = "blocked"
	same(t, want, routes(t, mustRead(t, unmarked, Options{})))
	_, err := read(unmarked, Options{Latest: map[string]string{"f": "c"}})
	wantError(t, err, "correct --latest")

	// What nothing pins is the latest, wherever it stands and however often.
	s := v01("", "b")
	s["functions"] = append(s["functions"], s["functions"]...)
	same(t, map[string]string{"/": "code a", "/b": "code b"}, routes(t, mustRead(t, s.JSON(), Options{})))
}

func TestNamesBecomeLabels(t *testing.T) {
	long := strings.Repeat("a", 58) + "_b" + strings.Repeat("c", 10)
	want := map[string]string{
		"My_Env": "my-env-2", "my.env": "my-env-3", "my-env": "my-env", "../../etc": "etc",
		"_42": "environment", long: long[:58], "Picked": "by-fission", "Clash": "my-env-1",
	}
	s := old.State{"functions": nil}
	for name := range want {
		s["environments"] = append(s["environments"], old.Object{"metadata": old.Version(name, "")})
	}
	text := bytes.Replace(s.JSON(), []byte("{"),
		[]byte(`{"namechanges": {"Picked": "by-fission", "Clash": "my-env", "_42": "", "../../etc": "../x"},`),
		1)
	got := map[string]string{}
	for _, o := range mustRead(t, text, Options{}).Objects {
		got[cmp.Or(o.OldName, o.Metadata.Name)] = o.Metadata.Name
	}
	same(t, want, got)
}

func TestInconsistentDumpsAreRefused(t *testing.T) {
	edited := func(edit func(s old.State)) []byte {
		s, _ := tpr()
		edit(s)
		return s.JSON()
	}
	twice := v01()
	twice["functions"][1]["metadata"] = old.Version("f", "a")
	own, _ := take(t, old.TPR(tpr()))
	for want, content := range map[string][]byte{
		`HTTPTrigger "r": it needs the Function "f"`: edited(func(s old.State) { s["functions"] = nil }),
		`Function "f": it needs the Package "p"`:     edited(func(s old.State) { s["packages"] = nil }),
		`it needs the Environment "node"`:            edited(func(s old.State) { s["environments"] = nil }),
		`has the Function "f" twice`: edited(func(s old.State) {
			s["functions"] = slices.Repeat(s["functions"], 2)
		}),
		"is not base64": edited(func(s old.State) {
			s["packages"][0] = old.Package("p", "node", old.Object{"literal": "a"})
		}),
		"does not match its checksum": edited(func(s old.State) {
			s["packages"][0] = old.Package("p", "node", old.Object{
				"literal":  []byte("a"),
				"checksum": old.Object{"sum": "00"},
			})
		}),
		"no valid namespace": edited(func(s old.State) {
			s["functions"][0]["metadata"] = old.Object{"name": "f", "namespace": "../.."}
		}),
		"has no name":                 []byte(`{"environments": [null], "functions": [], "packages": []}`),
		"functions cannot be a JSON":  []byte(`{"environments": [], "functions": 3}`),
		`needs the Function "f@gone"`: v01("a", "gone").JSON(),
		"twice, with different code":  twice.JSON(),
		"lacks functions":             []byte("{}"),
		"the file is no dump; name":   nil,
		"has no dump.json":            old.Zip("a", "b"),
		"has format 2":                old.Zip("dump.json", `{"format": 2, "state": []}`),
		`the archive "ab" is missing`: old.Zip("dump.json",
			`{"format": 1, "source": "crd", "archives": {"u": "ab"}}`),
		`the archive "ab" does not`: old.Zip("dump.json",
			`{"format": 1, "source": "crd", "archives": {"u": "ab"}}`, "archives/ab", ""),
		"damaged (zip: checksum error": bytes.Replace(own, []byte("stored"), []byte("STORED"), 1),
	} {
		_, err := read(content, Options{})
		wantError(t, err, want)
	}
	s, _ := tpr()
	nested, _ := take(t, old.TPR(s, old.Storage{"/a b&c": old.Zip("dump.json", `{"format": 1, "source": "crd"}`)}))
	for _, whole := range [][]byte{own, nested, v01("a").JSON()} {
		for size := range len(whole) {
			if _, err := read(whole[:size], Options{}); err == nil {
				t.Fatalf("the first %d of %d bytes pass for a dump", size, len(whole))
			}
		}
	}
}

func TestWhatIsBrokenInFissionIsOnlyBlocked(t *testing.T) {
	own, broken := take(t, old.V01(v01("a", "gone")))
	same(t, []string{`HTTPTrigger "togone": it needs the Function "f@gone", which is not in the dump`}, broken)
	for _, d := range []*Dump{
		mustRead(t, own, Options{}), mustRead(t, v01("a", "gone").JSON(), Options{SkipBroken: true}),
	} {
		var blocked []string
		for _, o := range d.Objects {
			if o.Blocked != nil {
				blocked = append(blocked, o.Metadata.Name)
			}
		}
		same(t, []string{"togone"}, blocked)
	}
	s, storage := tpr()
	s["packages"] = append(s["packages"], old.Package("lost", "node", old.Stored("lost")))
	own, broken = take(t, old.TPR(s, storage))
	same(t, []string{`Package "lost": the storage service does not have its deployment`}, broken)
	same(t, map[string]string{"/r": "stored"}, routes(t, mustRead(t, own, Options{})))
}

func TestADumpReadsTheSameHoweverItIsSaved(t *testing.T) {
	clean := v01("", "a").JSON()
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	for _, saved := range [][]byte{
		append([]byte("\ufeff"), clean...), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n")), wide,
	} {
		same(t, mustRead(t, clean, Options{}).Objects, mustRead(t, saved, Options{}).Objects)
	}
}

func TestAFailedDumpLeavesTheOldFile(t *testing.T) {
	s, _ := tpr()
	for want, storage := range map[string]http.HandlerFunc{
		"status 500": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "down", http.StatusInternalServerError)
		},
		"status 302": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/", http.StatusFound)
		},
		"unexpected EOF":  func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
		"none of the 1 a": http.NotFound,
	} {
		dir := t.TempDir()
		name := filepath.Join(dir, "dump")
		if err := os.WriteFile(name, []byte("earlier"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Fission{
			Source:   TPR,
			API:      &Server{URL: old.Serve(t, old.TPR(s, storage)), Timeout: time.Minute},
			Progress: io.Discard,
		}.Take(
			t.Context(), name)
		wantError(t, err, want)
		left, _ := os.ReadDir(dir)
		content, _ := os.ReadFile(name)
		same(t, "1 earlier", fmt.Sprint(len(left), " ", string(content)))
	}
}

func TestProbe(t *testing.T) {
	probe := func(timeout time.Duration, handler http.HandlerFunc) error {
		_, err := (&Server{
			URL:     strings.Replace(old.Serve(t, handler), "//", "//me:private@", 1),
			Timeout: timeout,
		}).Probe(
			t.Context())
		return err
	}
	wantError(t, probe(time.Minute, http.NotFound), "has neither")
	wantError(t,
		probe(time.Minute, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }),
		"is not Fission's")
	wantError(t, probe(time.Minute, func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := map[string]string{"/": `{"Build": {}}`, "/v2/environments": "[]"}[r.URL.Path]; ok {
			fmt.Fprint(w, answer)
		} else {
			http.NotFound(w, r)
		}
	}), "use --kubeconfig")
	err := probe(20*time.Millisecond, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "[")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	if wantError(t, err, "raise --timeout"); !errors.Is(err, context.DeadlineExceeded) ||
		strings.Contains(err.Error(), "private") {
		t.Errorf("an answer that stalls gives %v", err)
	}
}

func TestEveryPageOfAListIsRead(t *testing.T) {
	api := &Server{Timeout: time.Minute, URL: old.Serve(t, http.HandlerFunc(
		func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w,
				map[string]string{
					"":    `{"metadata": {"continue": "a+b"}, "items": [1]}`,
					"a+b": `{"items": [2]}`,
				}[r.FormValue("continue")])
		}))}
	items, err := api.list(t.Context(), CRD, kinds[0])
	same(t, "[1 2] <nil>", fmt.Sprintf("%s %v", items, err))
}

// FuzzRead holds what a restore relies on: names that are safe as files, and
// references that lead back.
func FuzzRead(f *testing.F) {
	s, storage := tpr()
	own, _ := take(f, old.TPR(s, storage))
	f.Add(own)
	f.Add(s.JSON())
	f.Add(v01("", "a", "b").JSON())
	f.Add([]byte(`{"format":1,"source":"crd","state":{"functions":[{"metadata":{"name":"a.b"}}],"httptriggers":[{"metadata":{"name":"r"},` +
		`"spec":{"functionref":{"type":"function-weights","functionweights":{"a.b":1,"c":0}}}}]}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		// No mutation gets past a zip's checksums, so each is also tried as a manifest.
		for _, content := range [][]byte{content, old.Zip(manifestName, string(content))} {
			d, err := read(content, Options{SkipBroken: true})
			if err != nil {
				continue
			}
			seen := map[id]bool{}
			for _, o := range d.Objects {
				if !isLabel(o.Metadata.Name) || !isLabel(o.Metadata.Namespace) || seen[o.id()] {
					t.Fatalf("the name of %s is not valid, or not its own", o.id())
				}
				for _, needed := range o.Needs {
					if !seen[needed.id()] {
						t.Fatalf("%s comes before %s", o.id(), needed.id())
					}
				}
				seen[o.id()] = true
				if code := o.Spec.In("deployment"); IsHeld(code) {
					_ = d.CopyCode(t.Context(), io.Discard, code, nil)
				}
			}
		}
	})
}
