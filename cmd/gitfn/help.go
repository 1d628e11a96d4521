package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
)

// helpGroups sorts the commands for `gitfn --help` and for the reference. The last
// takes all the others.
var helpGroups = []struct{ title, commands string }{
	{"Getting started", "init up dashboard doctor"},
	{"Deploying", "wait status diff history rollback suspend resume approve retry"},
	{"Running functions", "invoke logs secret publish messages calls failed"},
	{"Specs, offline", "validate render schema"},
	{"Objects outside git", "env package function route timer watch mqtrigger"},
	{"Operating, and the rest", ""},
}

func groupCommands(root *cobra.Command) {
	cobra.EnableCommandSorting = false
	rest := slices.Clone(root.Commands())
	root.RemoveCommand(rest...)
	for _, group := range helpGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for name := range strings.FieldsSeq(group.commands) {
			if i := slices.IndexFunc(rest, func(cmd *cobra.Command) bool { return cmd.Name() == name }); i >= 0 {
				rest[i].GroupID = group.title
				root.AddCommand(rest[i])
				rest = slices.Delete(rest, i, i+1)
			}
		}
	}
	last := helpGroups[len(helpGroups)-1].title
	for _, cmd := range rest {
		cmd.GroupID = last
		root.AddCommand(cmd)
	}
	root.SetHelpCommandGroupID(last)
}

// finishParents gives a command that only has subcommands their first examples, and
// makes `gitfn secret typo` wrong usage. Cobra would print help and exit 0.
func finishParents(root *cobra.Command) {
	for _, parent := range root.Commands() {
		if parent.Runnable() {
			continue
		}
		parent.Args = cobra.NoArgs
		parent.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		if parent.Example == "" {
			var lines []string
			for _, cmd := range parent.Commands() {
				first, _, _ := strings.Cut(cmd.Example, "\n")
				lines = append(lines, first)
			}
			parent.Example = strings.Join(lines, "\n")
		}
	}
}

// explainArguments shows how a command is written, where Cobra would say "accepts 1
// arg(s), received 0".
func explainArguments(root *cobra.Command) {
	for _, cmd := range everyCommand(root) {
		check := cmd.Args
		if check == nil || cmd.HasSubCommands() {
			continue
		}
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			if err != nil &&
				(strings.HasPrefix(err.Error(), "accepts ") || strings.HasPrefix(err.Error(), "unknown command ")) {
				return exit.Usagef("wrong number of arguments; write it as `%s %s`",
					cmd.Parent().CommandPath(), cmd.Use)
			}
			return err
		}
	}
}

// everyCommand returns cmd and all below it, each before its own.
func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, below := range cmd.Commands() {
		all = append(all, everyCommand(below)...)
	}
	return all
}
