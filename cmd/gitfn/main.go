// Command gitfn runs functions from a git repository. This package holds the
// wiring, with one file per command.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/internal/wire"
)

// The exit codes, which scripts rely on.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitTimedOut = 3
)

// exitError is an error with an exit code of its own.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

// errReported fails a command that has already printed why.
var errReported = &exitError{code: exitFailed}

func usageError(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Sprintf(format, args...)}
}

func main() {
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)

	root := rootCommand()
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitFailed
	if exit, ok := errors.AsType[*exitError](err); ok {
		code = exit.code
	} else if !started || wire.StatusOf(err) == http.StatusBadRequest {
		code = exitUsage // Cobra or the server refused the command line.
	}
	if err.Error() != "" {
		fmt.Fprintln(os.Stderr, "gitfn:", err)
	}
	if code == exitUsage {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "gitfn",
		Short:         "Push, and the whole commit is live, or none of it",
		Example:       "  gitfn init --language node\n  gitfn up\n  git commit -am 'Say more' && gitfn wait",
		Version:       fullVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		validateCommand(), renderCommand(), migrateCommand(),
		upCommand(), serviceCommand(), serveCommand(), waitCommand(), statusCommand(), dashboardCommand(), approveCommand(), retryCommand(),
		invokeCommand(), logsCommand(), secretCommand(), publishCommand(), messagesCommand(), tokenCommand(),
		callsCommand(), failedCommand(),
		initCommand(), doctorCommand(), schemaCommand(), completionCommand(),
		versionCommand(),
	)
	root.AddCommand(releaseCommands()...)
	root.AddCommand(nounCommands()...)
	root.SetVersionTemplate("gitfn {{.Version}}\n")
	groupCommands(root)
	explainArguments(root)
	finishParents(root)
	addCompletions(root)
	return root
}
