package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// Site is a gitfn as the users of one Repository see it, on either backend.
type Site struct {
	// URL is where the Repository's routes answer, through Client.
	URL string
	// Namespace has the Repository, which is named main.
	Namespace string

	t          testing.TB
	home       string
	kubeconfig string
	// flags and env lead a client command to the Repository.
	flags, env []string
	metrics    func() string
}

// Follow has gitfn follow a repository: the cluster's gitfn if there is one, else a `gitfn up`.
// Either way, bodies are limited to 64 MiB, and gitfn has the variable OPERATORS_OWN.
func Follow(t testing.TB, repo *gitserver.Repo) *Site {
	t.Helper()
	if OnCluster() {
		return Connect(t).Follow(repo)
	}
	up := New(t, repo.Bare, "--max-body-size", "64Mi")
	up.Env = []string{"OPERATORS_OWN=private"}
	return up.Start().AwaitReady().Site
}

// Deploy commits the work tree, has gitfn follow it, and waits until that is live.
func Deploy(t testing.TB, repo *gitserver.Repo) *Site {
	t.Helper()
	commit := repo.CommitAndPush("First")
	site := Follow(t, repo)
	site.Wait(commit)
	return site
}

// Command prepares a gitfn command for this Site, outside any git repository.
func (s *Site) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, slices.Concat(args, s.flags)...)
	cmd.Dir = s.home
	cmd.Env = slices.Concat(os.Environ(), s.env, []string{"XDG_DATA_HOME=" + s.home, "KUBECONFIG=" + filepath.Join(s.home, "none")})
	return cmd
}

// Run runs a gitfn command.
func (s *Site) Run(args ...string) Result {
	s.t.Helper()
	return Run(s.t, s.Command(args...))
}

// AwaitOutput returns once a gitfn command prints each of the texts.
func (s *Site) AwaitOutput(args []string, texts ...string) {
	s.t.Helper()
	poll.Until(s.t, fmt.Sprintf("gitfn %s prints %q", args, texts), func() bool {
		output := s.Run(args...).Output
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) })
	})
}

// Wait checks that a commit goes live.
func (s *Site) Wait(revision string, flags ...string) {
	s.t.Helper()
	s.Run(append([]string{"wait", revision, "--timeout", patience.String()}, flags...)...).Want(s.t, 0)
}

// Token returns the admin token, which is not any one Repository's.
func (s *Site) Token() string {
	s.t.Helper()
	cmd := s.Command("token")
	cmd.Args = append(cmd.Args, "--repo=")
	return strings.TrimSpace(Run(s.t, cmd).Want(s.t, 0))
}

// SetSecret sets one key of a Secret.
func (s *Site) SetSecret(name, key, value string) {
	s.t.Helper()
	cmd := s.Command("secret", "set", name, key)
	cmd.Stdin = strings.NewReader(value)
	Run(s.t, cmd).Want(s.t, 0)
}

// Status returns the status of the one Repository that the flags select.
func (s *Site) Status(flags ...string) api.RepositoryStatus {
	s.t.Helper()
	var status api.Status
	output := s.Run(append([]string{"status", "-o", "json"}, flags...)...).Want(s.t, 0)
	if err := json.Unmarshal([]byte(output), &status); err != nil || len(status.Repositories) != 1 {
		s.t.Fatalf("want the status of one Repository (%v):\n%s", err, output)
	}
	return status.Repositories[0]
}

// Kubeconfig returns the path of the kubeconfig.
func (s *Site) Kubeconfig() string { return s.kubeconfig }

// RESTConfig returns the way to the API server, without a rate limit.
func (s *Site) RESTConfig() *rest.Config {
	s.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig())
	if err != nil {
		s.t.Fatal(err)
	}
	config.QPS = -1
	return config
}

// Kubectl runs kubectl in the Site's namespace.
func (s *Site) Kubectl(input string, args ...string) Result {
	s.t.Helper()
	flags := []string{"--kubeconfig", s.kubeconfig, "--cache-dir", filepath.Join(s.home, "kubectl"), "--namespace", s.Namespace}
	cmd := exec.Command(need.Tool(s.t, "kubectl"), append(flags, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return Run(s.t, cmd)
}
