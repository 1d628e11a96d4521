// Package completion answers a shell's Tab, with names from the server and from git.
package completion

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/specs/kinds"
)

// Add tells the commands what each argument and flag can be. It goes by their names,
// so a new command needs nothing here.
func Add(commands []*cobra.Command) {
	for _, cmd := range commands {
		if cmd.ValidArgs == nil && !cmd.HasSubCommands() {
			cmd.ValidArgsFunction = completeArguments
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			// This fails only for a flag that has a completion of its own.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, flagCompletion(cmd, flag.Name))
		})
	}
}

func files(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func folders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// completeArguments reads what an argument is from the command's usage line.
func completeArguments(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var words []string
	for rest := strings.Fields(cmd.Use)[1:]; len(rest) > 0; rest = rest[1:] {
		if strings.HasPrefix(rest[0], "--") && len(rest) > 1 {
			rest = rest[1:]
		} else {
			words = append(words, strings.Trim(rest[0], "[]"))
		}
	}
	if len(args) >= len(words) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return argumentCompletion(cmd, words[len(args)])(cmd, args, typed)
}

func argumentCompletion(cmd *cobra.Command, word string) cobra.CompletionFunc {
	switch parent := cmd.Parent().Name(); {
	case word == "DIR" || word == "SOURCE":
		return folders
	case word == "FILE":
		return files
	case word == "PART":
		return offer(fixed(slices.Sorted(slices.Values(protocol.Parts))...))
	case word == "REV" && cmd.Name() == "rollback":
		return offer(releases)
	case word == "REV":
		return offer(branches, tags, releases)
	case word == "TOPIC":
		return offer(topics)
	case word == "KEY":
		return offer(secretKeys)
	case word != "NAME" || cmd.Name() == "create":
		return cobra.NoFileCompletions
	case parent == "secret":
		return offer(secretNames)
	}
	for _, kind := range kinds.All {
		if kind.Nouns[0] == cmd.Parent().Name() {
			return offer(namesOf(kind))
		}
	}
	return offer(namesOf(kinds.Function))
}

func flagCompletion(cmd *cobra.Command, flag string) cobra.CompletionFunc {
	switch flag {
	case "path":
		if cmd.Name() != "invoke" {
			return folders
		}
	case "data", "to-dir":
		return folders
	case "kubeconfig", "repository", "settings", "file", "vars", "preview-vars",
		"code", "sourcearchive", "deployarchive":
		return files
	case "name":
		return argumentCompletion(cmd, "NAME")
	case "revision":
		return offer(tags, releases)
	}
	if source, ok := flagValues[flag]; ok {
		return offer(source)
	}
	return cobra.NoFileCompletions
}

var flagValues = map[string]nameSource{
	"output":            fixed("json"),
	"language":          valuesOf("Environment", "runtime", "language"),
	"trial":             valuesOf("Repository", "trial"),
	"forge":             valuesOf("Repository", "commitStatus", "forge"),
	"method":            valuesOf("HTTPTrigger", "methods"),
	"visibility":        valuesOf("HTTPTrigger", "visibility"),
	"concurrencypolicy": valuesOf("TimeTrigger", "concurrencyPolicy"),
	"startat":           valuesOf("MessageQueueTrigger", "startAt"),
	"mqtype":            valuesOf("MessageQueueTrigger", "broker", "type"),
	"branch":            branches,
	"tag":               tags,
	"repo":              repositories,
	"namespace":         namespaces,
	"preview":           previews,
	"secret":            secretNames,
	"topic":             topics,
	"env":               namesOf(kinds.Environment),
	"pkgname":           namesOf(kinds.Package),
	"function":          namesOf(kinds.Function),
}
