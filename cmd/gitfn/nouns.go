package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/cmd/gitfn/internal/functions"
	"gitfn.dev/gitfn/cmd/gitfn/internal/nouns"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// nounCommands returns a group of commands for each of kinds.All.
func nounCommands() (groups []*cobra.Command) {
	for _, kind := range kinds.All {
		group := &cobra.Command{Use: kind.Nouns[0], Aliases: kind.Nouns[1:], Short: "Work with " + kind.Name + "s"}
		group.AddCommand(writeCommand(kind, false), getCommand(kind), listCommand(kind),
			writeCommand(kind, true), deleteCommand(kind))
		if kind == kinds.TimeTrigger {
			group.AddCommand(timerRunCommand())
		}
		groups = append(groups, group)
	}
	return groups
}

// nounCommand has what the verbs share.
type nounCommand struct {
	*cobra.Command
	kind                    *kinds.Kind
	target                  *connect.Target
	name, namespace, folder string
	spec, dry, force        bool
}

func newNounCommand(
	kind *kinds.Kind, use, short string, run func(ctx context.Context, c *nounCommand) error,
) *nounCommand {
	c := &nounCommand{
		Command: &cobra.Command{Use: use, Short: fmt.Sprintf(short, kind.Name), Args: cobra.NoArgs},
		kind:    kind,
	}
	c.Example = nouns.Example(kind, c.Name())
	c.target = addTargetFlags(c.Command)
	c.Flags().StringVarP(&c.namespace, "namespace", "n", "",
		"the namespace (default: that of --repo, else of the kubeconfig's context, else default)")
	if strings.Contains(use, "NAME") {
		c.Args = cobra.MaximumNArgs(1)
		c.Flags().StringVar(&c.name, "name", "", "the name, instead of NAME")
	}
	c.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && c.name != "" && c.name != args[0] {
			return exit.Usagef("give the name as an argument or with --name, not both")
		}
		if c.name = cmp.Or(c.name, strings.Join(args, "")); c.name == "" && strings.HasSuffix(use, "NAME") {
			return exit.Usagef("name the %s, as an argument or with --name", kind.Name)
		}
		if err := run(cmd.Context(), c); err != nil {
			// The server's 400 rejects an object here, so it must not count as wrong usage.
			return &exit.Error{Code: exit.Code(err), Message: console.Text(err.Error())}
		}
		return nil
	}
	return c
}

func (c *nounCommand) addChangeFlags(force string) {
	c.Flags().BoolVar(&c.spec, "spec", false, "change the repository's specs, and no server")
	c.Flags().StringVar(&c.folder, "path", "", "with --spec, the folder of the specs (default: specs)")
	c.Flags().BoolVarP(&c.force, "force", "f", false, force)
}

func (c *nounCommand) server(ctx context.Context) (nouns.Server, error) {
	s, err := c.target.ConnectObjects(ctx)
	return nouns.Server{
		API: s.API, Uploader: s.Uploader, Namespace: cmp.Or(c.namespace, s.Namespace),
		Force: c.force, Out: c.OutOrStdout(), Warnings: c.ErrOrStderr(),
	}, err
}

func (c *nounCommand) specs() (nouns.Specs, error) {
	s, err := nouns.FindSpecs(c.folder)
	s.Namespace, s.Dry, s.Out = c.namespace, c.dry, c.OutOrStdout()
	return s, err
}

func writeCommand(kind *kinds.Kind, update bool) *cobra.Command {
	use, short := "create NAME", "Create one %s, and wait until it is ready"
	if _, isTrigger := kind.New("", "").(v1.Trigger); update {
		use, short = "update NAME", "Change what the flags name in one %s, and wait until it is ready"
	} else if isTrigger || kind == kinds.Package {
		use = "create [NAME]" // As in Fission.
	}
	var flags *nouns.Flags
	var timeout time.Duration
	c := newNounCommand(kind, use, short, func(ctx context.Context, c *nounCommand) error {
		if timeout < 0 {
			return exit.Usagef("--timeout cannot be negative; 0 does not wait")
		}
		name := cmp.Or(c.name, kind.Nouns[0]+"-"+strings.ToLower(rand.Text()[:8]))
		if flags.Warnings = c.ErrOrStderr(); c.spec || c.dry {
			files, err := c.specs()
			if err != nil {
				return err
			}
			return files.Write(flags, name, update)
		}
		s, err := c.server(ctx)
		if err != nil {
			return err
		}
		wait, err := s.Write(ctx, flags, name, update)
		if err != nil || timeout == 0 {
			return err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, exit.Timeoutf("gave up at --timeout"))
		defer cancel()
		return wait(ctx)
	})
	c.addChangeFlags("change a function's Package although others use it")
	c.Flags().BoolVar(&c.dry, "dry", false, "print what --spec would write")
	c.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long to wait until it is ready; 0 does not wait")
	flags = nouns.AddFlags(c.Flags(), kind)
	return c.Command
}

func deleteCommand(kind *kinds.Kind) *cobra.Command {
	var ignoreMissing bool
	c := newNounCommand(kind, "delete NAME", "Delete one %s", func(ctx context.Context, c *nounCommand) error {
		if c.spec {
			files, err := c.specs()
			if err != nil {
				return err
			}
			return files.Remove(kind, c.name)
		}
		s, err := c.server(ctx)
		if err != nil {
			return err
		}
		if err := s.Remove(ctx, kind, c.name); !ignoreMissing || wire.StatusOf(err) != http.StatusNotFound {
			return err
		}
		return nil
	})
	c.addChangeFlags("delete an Environment or a Package although it is in use")
	c.Flags().BoolVar(&ignoreMissing, "ignorenotfound", false, "succeed if the server has no such object")
	return c.Command
}

func getCommand(kind *kinds.Kind) *cobra.Command {
	var asJSON *bool
	c := newNounCommand(kind, "get NAME", "Print one %s, with its status",
		func(ctx context.Context, c *nounCommand) error {
			s, err := c.server(ctx)
			if err != nil {
				return err
			}
			object, err := s.Get(ctx, kind, s.Namespace, c.name)
			if err != nil {
				return err
			} else if *asJSON {
				return console.PrintJSON(c.OutOrStdout(), object)
			}
			return nouns.PrintYAML(c.OutOrStdout(), object)
		})
	c.Aliases, asJSON = []string{"getmeta", "info"}, addOutputFlag(c.Command)
	return c.Command
}

func listCommand(kind *kinds.Kind) *cobra.Command {
	var asJSON *bool
	var everywhere bool
	c := newNounCommand(kind, "list", "List the %ss", func(ctx context.Context, c *nounCommand) error {
		s, err := c.server(ctx)
		if err != nil {
			return err
		} else if everywhere {
			s.Namespace = ""
		}
		all, err := s.List(ctx, kind, s.Namespace)
		if err != nil {
			return err
		} else if *asJSON {
			return console.PrintJSON(c.OutOrStdout(), all)
		}
		return nouns.PrintTable(c.OutOrStdout(), kind, all)
	})
	asJSON = addOutputFlag(c.Command)
	c.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "list those of every namespace")
	return c.Command
}

func timerRunCommand() *cobra.Command {
	run := &cobra.Command{
		Use:     "run NAME",
		Short:   "Fire a TimeTrigger now, and wait for the run to end",
		Long:    "Fire a TimeTrigger now, even a suspended one, and wait for the run to end. The run goes on if you stop waiting.",
		Example: "  gitfn timer run nightly-report",
		Args:    cobra.ExactArgs(1),
	}
	return clientCommand(run, func(ctx context.Context, s connect.Server, args []string) error {
		return functions.RunTimer(ctx, s, args[0])
	})
}
