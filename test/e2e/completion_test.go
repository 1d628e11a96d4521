package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// Each script loads the completion as the help says, and prints what a Tab after $LINE offers.
var tabScripts = map[string]string{
	"bash": `source /usr/share/bash-completion/bash_completion; source <(gitfn completion bash)
		COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		__start_gitfn 2>/dev/null; echo "${COMPREPLY[@]}"`,
	"fish": `gitfn completion fish | source; complete --do-complete "$LINE"`,
	// Zsh completes only in its line editor, which needs a terminal.
	"zsh": `zmodload zsh/zpty; zpty z zsh -f -i
		zpty -w z 'autoload compinit; compinit -D -u; source <(gitfn completion zsh); gitfn-line() { print "<$BUFFER>"; exit }; zle -N gitfn-line; bindkey "^T" gitfn-line; print RE""ADY'
		zpty -r z seen '*READY*'; zpty -wn z "$LINE"$'\t\C-t'; zpty -r z seen '*<gitfn*>*'; print -r -- ${seen##*<}`,
}

func TestShellsCompleteLiveNames(t *testing.T) {
	repo := newRepo(t, "binary")
	writeApp(repo, "binary", "one", "hello", "orders")
	repo.Write("timer.yaml", harness.Object("TimeTrigger", "nightly", "functionRef: {name: hello}", "cron: '@yearly'"))
	up := serve(t, repo, "--previews", "feature/*")
	first := up.Status().Live
	up.SetSecret("mail", "password", "x")
	repo.Git("switch", "--create", "feature/cart")
	repo.Git("commit", "--allow-empty", "--message", "Try a cart")
	repo.Git("tag", "v1")
	repo.Git("push", "origin", "feature/cart")
	up.Wait(strings.TrimSpace(repo.Git("rev-parse", "HEAD")))

	// Completion gives up on a server after a second, which a loaded machine can need.
	await := func(t *testing.T, command func() *exec.Cmd, want string) {
		t.Helper()
		poll.Until(t, "completion offers "+want, func() bool { return strings.Contains(harness.Run(t, command()).Want(t, 0), want) })
	}
	for line, want := range map[string]string{
		"invoke ": "hello\norders\n:", "function get o": "orders\n:", "route create --function ": "hello\norders\n:", "timer run ": "nightly\n:",
		"function create x --env ": "binary\n:", "status --repo ": "default/main\tLive\n:", "logs hello --preview ": "feature/cart\n:",
		"rollback ": first[:7] + "\tLive: First\n:", "diff ": "feature/cart\nmain\nv1\n" + first[:7], "secret delete mail ": "password\n:",
	} {
		await(t, func() *exec.Cmd {
			cmd := up.Command(strings.Split("__complete "+line, " ")...)
			cmd.Dir = repo.Work
			return cmd
		}, want)
	}

	bin := t.TempDir()
	must(t)(nil, os.Symlink(harness.Binary(), filepath.Join(bin, "gitfn")))
	for shell, script := range tabScripts {
		t.Run(shell, func(t *testing.T) {
			path := need.Tool(t, shell)
			if _, err := os.Stat("/usr/share/bash-completion/bash_completion"); err != nil && shell == "bash" {
				need.Lacking(t, "bash-completion")
			}
			await(t, func() *exec.Cmd {
				cmd := exec.CommandContext(t.Context(), path, "-c", script)
				cmd.Dir, cmd.Env = bin, append(up.Command().Env, "HOME="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "LINE=gitfn logs or")
				return cmd
			}, "orders")
		})
	}
}
