package manual

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

func TestMain(m *testing.M) { harness.Main(m) }

// TestTutorial does as the page says. A block marked `sh server` stays running, one marked
// `sh fails` exits 1, and a `text` block has lines of the output of the block before it.
func TestTutorial(t *testing.T) {
	for _, tool := range []string{"git", "curl", "node"} {
		need.Tool(t, tool)
	}
	home := t.TempDir()
	check(t, os.Symlink(harness.Binary(), filepath.Join(home, "gitfn")))
	check(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = dev\nemail = dev@example.com\n"), 0o600))
	dir, port, output := home, ":8888", ""
	shell := func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + home, "PATH=" + home + ":" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		return cmd
	}
	compared := 0
	for _, b := range readPage(t, "docs/tutorial.md").blocks {
		code := strings.ReplaceAll(b.code, ":8888", port)
		switch b.info {
		case "sh server":
			port = startServer(t, shell("exec "+strings.TrimSpace(code)+" --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0"))
		case "sh fails":
			output = harness.Run(t, shell(code)).Want(t, 1)
		case "sh":
			// With -e alone, a failure before an && would pass.
			strict := regexp.MustCompile(`(?m)^(git.* && .*)$`).ReplaceAllString(code, "$1 || exit")
			output = harness.Run(t, shell(strict+`pwd > "$HOME/folder"`)).Want(t, 0)
			folder, err := os.ReadFile(filepath.Join(home, "folder"))
			check(t, err)
			dir = strings.TrimSpace(string(folder))
		case "text":
			if compared++; !shown(code).MatchString(output) {
				t.Fatalf("the page shows\n%s\nbut the output is\n%s", code, output)
			}
		default:
			t.Fatalf("a block is marked %q, and would not be run", b.info)
		}
	}
	if compared < 7 {
		t.Errorf("only %d outputs were compared", compared)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shown matches an output that has these whole lines, in order. Any hash stands for any other, and ... for any text.
func shown(lines string) *regexp.Regexp {
	pattern := regexp.MustCompile(`\b[0-9a-f]{7}\b`).ReplaceAllString(regexp.QuoteMeta(strings.TrimSpace(lines)), `[0-9a-f]{7}`)
	pattern = regexp.MustCompile(` +`).ReplaceAllString(pattern, ` +`)
	return regexp.MustCompile("(?m)^" + strings.NewReplacer(`\.\.\.`, `.*`, "\n", `\n(.*\n)*`).Replace(pattern) + "$")
}

// startServer returns the port of the functions, with its colon.
func startServer(t *testing.T, cmd *exec.Cmd) string {
	log, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	t.Cleanup(func() {
		check(t, cmd.Process.Signal(syscall.SIGINT))
		check(t, cmd.Wait())
	})
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		said += lines.Text() + "\n"
		if found := regexp.MustCompile(`functions +http://127.0.0.1(:\d+)`).FindStringSubmatch(said); found != nil {
			go io.Copy(io.Discard, log) //nolint:errcheck // It ends with the server.
			return found[1]
		}
	}
	t.Fatalf("gitfn up said:\n%s", said)
	return ""
}
