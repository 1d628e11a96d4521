package e2e

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gitfn.dev/gitfn/test/support/harness"
)

func TestHelloExamplesAnswer(t *testing.T) {
	t.Parallel()
	for _, language := range []string{"node", "python", "go", "binary"} {
		t.Run(language, func(t *testing.T) {
			repo := newRepo(t, language)
			repo.CopyFrom(harness.Path("examples", "hello-"+language))
			harness.Deploy(t, repo).WantBody("/hello/Ada", "Hello, Ada!\n")
		})
	}
}

func TestInitWritesAFunctionThatAnswers(t *testing.T) {
	repo := newRepo(t, "python")
	harness.Run(t, exec.Command(harness.Binary(), "init", "--language", "python", repo.Work)).Want(t, 0)
	serve(t, repo).WantBody("/hello/Ada", "Hello, Ada!\n")
}

func TestExamplesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	harness.NotOnCluster(t)
	t.Parallel()
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			must(t)(nil, err)
			return encoded
		}
	}
	saves := map[string]func(string) string{
		"BOM":      func(text string) string { return "\ufeff" + text },
		"CRLF":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16LE": utf16(unicode.LittleEndian),
		"UTF-16BE": utf16(unicode.BigEndian),
		"empty documents": func(text string) string {
			return "---\n# none\n---\n" + strings.ReplaceAll(text, "\n---\n", "\n---\n---\n") + "\n---\n"
		},
	}
	for example, flags := range map[string][]string{
		"hello-node": nil, "hello-python": nil, "hello-go": nil, "hello-binary": nil, "fission": nil, "queue": nil, "webhook": nil,
		"shop": {"--vars", "stages/staging.env"},
	} {
		render := func(save func(string) string, varsToo bool) string {
			dir := t.TempDir()
			must(t)(nil, os.CopyFS(dir, os.DirFS(harness.Path("examples", example))))
			must(t)(nil, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
				if ext := filepath.Ext(path); ext == ".yaml" || ext == ".yml" || ext == ".env" && varsToo {
					writeFile(t, path, save(readFile(path)))
				}
				return err
			}))
			output, err := exec.Command(harness.Binary(), append([]string{"render", dir}, flags...)...).Output()
			if err != nil || !strings.Contains(string(output), "kind: Function") {
				t.Errorf("%s: %v: %s", example, err, output)
			}
			return string(output)
		}
		clean := render(strings.Clone, false)
		for name, save := range saves {
			if got := render(save, name != "empty documents"); got != clean {
				t.Errorf("%s with %s renders as\n%s\nwant\n%s", example, name, got, clean)
			}
		}
	}
}

func TestFissionSpecsAnswerBeforeAndAfterMigration(t *testing.T) {
	repo := newRepo(t, "node", "python", "go")
	repo.CopyFrom(harness.Path("examples", "fission"))
	up := serve(t, repo)
	check := func() {
		t.Helper()
		for path, want := range map[string]string{"/hello": "hello from /", "/greet/ada": "Good day, ada!", "/stock/42": "item 42: 7 left", "/sum/1/2/3": "6"} {
			if answer := up.Get(path); strings.TrimSpace(answer.Body) != want {
				t.Errorf("GET %s: %d %q, want %q", path, answer.Status, answer.Body, want)
			}
		}
		if shout, other := up.Do(http.MethodPost, "/shout", "hi"), up.Get("/stock/x"); strings.TrimSpace(shout.Body) != "HI" || other.Status != http.StatusNotFound {
			t.Errorf("/shout gives %q, and /stock/x %d", shout.Body, other.Status)
		}
	}
	check()
	up.Run("migrate", "specs", "--write", repo.Work).Want(t, 0)
	up.Wait(repo.CommitAndPush("Migrate"))
	check()
}

func TestDemoShowsAPushAndKeepsServing(t *testing.T) {
	harness.NotOnCluster(t)
	newRepo(t)
	cmd := exec.Command(harness.Path("examples", "demo.sh"), harness.Binary(), "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), "XDG_DATA_HOME="+t.TempDir(), "HOME="+t.TempDir(), "TMPDIR="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	must(t)(nil, err)
	cmd.Stderr = cmd.Stdout
	must(t)(nil, cmd.Start())
	t.Cleanup(func() {
		must(t)(nil, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)) // As Ctrl-C does.
		if err := cmd.Wait(); err != nil {
			t.Errorf("after Ctrl-C: %v", err)
		}
	})
	var output string
	for lines := bufio.NewScanner(stdout); !strings.Contains(output, "Ctrl-C") && lines.Scan(); {
		output += lines.Text() + "\n"
	}
	found := regexp.MustCompile(`(?s)functions +(\S+).*Hello, world!.*live in \d+.*Howdy, world!`).FindStringSubmatch(output)
	if found == nil {
		t.Fatalf("the demo said:\n%s", output)
	}
	if answer, err := harness.Send(http.MethodGet, found[1]+"/hello/Ada", ""); answer.Body != "Howdy, Ada!\n" {
		t.Errorf("after the demo: %+v, %v", answer, err)
	}
}
