package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
)

// errorColumn is how many characters of an error the list shows.
const errorColumn = 80

func failedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "failed",
		Short: "List, show, retry and drop work that has failed",
		Long: `List, show, retry and drop work that has failed: asynchronous calls, messages, timers' runs and watches' events.

Each is kept, with its body, until it is retried or dropped.`,
	}
	cmd.AddCommand(failedListCommand(), failedShowCommand(),
		failedSettleCommand("retry", "retried", "Send failed work to its function again, with all its retries"),
		failedSettleCommand("drop", "dropped", "Delete failed work for good"))
	return cmd
}

func addFailedFlags(cmd *cobra.Command) *api.FailedQuery {
	var query api.FailedQuery
	cmd.Flags().StringVar(&query.Function, "function", "", "only the work of this `NAME`, or NAMESPACE/NAME")
	cmd.Flags().StringVar(&query.Preview, "preview", "", "only the work of the preview of this `BRANCH`")
	return &query
}

func failedListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List failed work, oldest first",
		Example: "  gitfn failed list --function webhook",
		Args:    cobra.NoArgs,
	}
	query, asJSON := addFailedFlags(cmd), addOutputFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, _ []string) error {
		list, err := s.ListFailed(ctx, *query)
		switch {
		case err != nil:
			return err
		case bool(*asJSON):
			return printJSON(os.Stdout, list)
		case len(list.Failed) == 0:
			fmt.Println("There is no failed work.")
			return nil
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tFUNCTION\tTRIGGER\tATTEMPTS\tTIME\tERROR")
		for _, f := range list.Failed {
			fmt.Fprintf(table, "%s\t%s\t%s/%s\t%d\t%s\t%.*s\n",
				f.ID, describeOwner(f.Owner), f.Kind, f.Trigger, f.Attempts, f.Time.Local().Format(time.DateTime), errorColumn, harmless(f.Error))
		}
		return table.Flush()
	})
}

func describeOwner(owner protocol.Owner) string {
	if owner.Preview != "" {
		return fmt.Sprintf("%s/%s (preview %s)", owner.Namespace, owner.Function, harmless(owner.Preview))
	}
	return owner.Namespace + "/" + owner.Function
}

func failedShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show failed work with its request, in which credentials are masked",
		Example: "  gitfn failed show 20270102T021500Z-5f1c0a9e7b3d",
		Args:    cobra.MatchAll(cobra.ExactArgs(1), noEmptyID),
	}
	asJSON := addOutputFlag(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, args []string) error {
		f, err := s.ShowFailed(ctx, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(os.Stdout, f)
		}
		fmt.Printf("id        %s\nfunction  %s\ntrigger   %s/%s\nattempts  %d\ntime      %s\nerror     %s\n\n%s %s\n",
			f.ID, describeOwner(f.Owner), f.Kind, f.Trigger, f.Attempts, f.Time.Local().Format(time.DateTime), harmless(f.Error),
			f.Method, harmless(f.Host+f.Path))
		for _, name := range slices.Sorted(maps.Keys(f.Headers)) {
			for _, value := range f.Headers[name] {
				fmt.Printf("%s: %s\n", name, harmless(value))
			}
		}
		if body := cmp.Or(f.Body, string(f.BodyBase64)); body != "" {
			fmt.Printf("\n%s\n", harmless(body))
		}
		return nil
	})
}

func noEmptyID(_ *cobra.Command, args []string) error {
	if slices.Contains(args, "") {
		return usageError("the ID is empty")
	}
	return nil
}

func failedSettleCommand(verb, done, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " [ID...]",
		Short:   short,
		Example: fmt.Sprintf("  gitfn failed %s --function webhook\n  gitfn failed %[1]s --all", verb),
	}
	query := addFailedFlags(cmd)
	cmd.Flags().BoolVar(&query.All, "all", false, "all failed work, or all that the other flags pick")
	cmd.Args = cobra.MatchAll(noEmptyID, func(cmd *cobra.Command, args []string) error {
		switch {
		case query.Function == "" && cmd.Flags().Changed("function"), query.Preview == "" && cmd.Flags().Changed("preview"):
			return usageError("--function or --preview is empty; give it a name, or leave it out")
		case len(args) > 0 && query.All:
			return usageError("name IDs or use --all, not both")
		case len(args) == 0 && !query.All && query.Function == "":
			return usageError("name what to %s: an ID, --function NAME or --all", verb)
		}
		return nil
	})
	return clientCommand(cmd, func(ctx context.Context, s server, ids []string) error {
		if len(ids) == 0 {
			ids = []string{""}
		}
		total := 0
		for _, id := range ids {
			query.ID = id
			n, err := s.SettleFailed(ctx, verb, *query)
			if err != nil {
				return err
			}
			total += n
		}
		fmt.Println(done, total)
		return nil
	})
}

func callsCommand() *cobra.Command {
	get := &cobra.Command{
		Use:     "get ID",
		Short:   "Show how far an asynchronous call has come",
		Long:    "Show how far an asynchronous call has come: Queued, Running, Succeeded or Failed. The ID is the invocationId of its 202.",
		Example: "  gitfn calls get 8c1f5b0e2d7a94c36e10b7d2f4a9c8e15300 -o json",
		Args:    cobra.MatchAll(cobra.ExactArgs(1), noEmptyID),
	}
	asJSON := addOutputFlag(get)
	cmd := &cobra.Command{Use: "calls", Short: "Look at asynchronous calls"}
	cmd.AddCommand(clientCommand(get, func(ctx context.Context, s server, args []string) error {
		call, err := s.CallStatus(ctx, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(os.Stdout, call)
		}
		fmt.Printf("id        %s\nfunction  %s\nstate     %s\nattempts  %d\n", call.ID, describeOwner(call.Owner), call.State, call.Attempts)
		if call.Status != 0 {
			fmt.Printf("status    %d\n", call.Status)
		}
		if call.Error != "" {
			fmt.Printf("error     %s\n", harmless(call.Error))
		}
		return nil
	}))
	return cmd
}
