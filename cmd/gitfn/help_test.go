package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, cmd := range everyCommand(rootCommand()) {
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			shown := false
			for _, args := range gitfnCalls(t, cmd.Example) {
				called, err := parseCommandLine(args)
				if err != nil {
					t.Errorf("gitfn %s: %v", strings.Join(args, " "), err)
				}
				shown = shown || strings.HasPrefix(called.CommandPath()+" ", cmd.CommandPath()+" ")
			}
			if !shown {
				t.Errorf("no line of its Example calls it: %q", cmd.Example)
			}
		})
	}
}

// gitfnCalls returns the arguments of each gitfn in a shell script.
func gitfnCalls(t *testing.T, script string) (calls [][]string) {
	t.Helper()
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%q: %v", script, err)
	}
	syntax.Walk(parsed, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		at := slices.IndexFunc(call.Args, func(word *syntax.Word) bool { return word.Lit() != "sudo" })
		if at >= 0 && call.Args[at].Lit() == "gitfn" {
			args, err := expand.Fields(
				&expand.Config{
					Env: expand.FuncEnviron(func(name string) string {
						return map[bool]string{true: "value"}[name != "IFS"]
					}),
				},
				call.Args[at+1:]...)
			if err != nil {
				t.Fatalf("%q: %v", script, err)
			}
			calls = append(calls, args)
		}
		return true
	})
	return calls
}

// parseCommandLine does all that comes before a command runs.
func parseCommandLine(args []string) (*cobra.Command, error) {
	cmd, rest, err := rootCommand().Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	return cmd, err
}
