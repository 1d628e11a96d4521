package e2e

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestUpAndWaitSayWhatTheyWaitFor(t *testing.T) {
	repo := newRepo(t, "node")
	build := harness.NewGate(t)
	repo.Write("slow/index.js", "module.exports = async () => ({status: 200});")
	repo.Write("app.yaml", harness.Environment("node", fmt.Sprintf(`builder: {command: "node -e 'fetch(\"%s\")' && cp -R . $DEPLOY_PKG"}`, build.URL))+
		harness.Function("slow", "node", "slow", "secrets: [mail]"))
	commit := repo.CommitAndPush("First")
	up := harness.Start(t, repo.Bare)
	poll.Until(t, "gitfn up names the build", func() bool { return strings.Contains(up.Log(), commit[:7]+" prepare: building slow\n") })
	if !strings.HasPrefix(up.Log(), "setting up the data directory "+up.Data+"\n") {
		t.Errorf("the first start said:\n%s", up.Log())
	}

	var stdout strings.Builder
	wait := up.Command("wait", commit)
	wait.Stdout = &stdout
	stderr, err := wait.StderrPipe()
	must(t)(nil, err)
	must(t)(nil, wait.Start())
	lines := bufio.NewScanner(stderr)
	await := func(text string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("gitfn wait never said %q; it printed %q", text, &stdout)
	}
	await(commit[:7] + " prepare: building slow")
	build.Open()
	await("pending: app.yaml:")
	up.SetSecret("mail", "password", "x")
	for lines.Scan() {
	}
	if err := wait.Wait(); err != nil || stdout.String() != "default/main: Live, serving "+commit[:7]+"\n" {
		t.Errorf("gitfn wait printed %q: %v", &stdout, err)
	}
}
