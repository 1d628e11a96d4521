// Package failed shows, retries and drops failed work, and looks up asynchronous calls.
package failed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
)

// errorColumn is how many characters of an error the list shows.
const errorColumn = 80

// List prints failed work, oldest first.
func List(ctx context.Context, s connect.Server, query api.FailedQuery, asJSON bool) error {
	list, err := s.ListFailed(ctx, query)
	switch {
	case err != nil:
		return err
	case asJSON:
		return console.PrintJSON(os.Stdout, list)
	case len(list.Failed) == 0:
		fmt.Println("There is no failed work.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tFUNCTION\tTRIGGER\tATTEMPTS\tTIME\tERROR")
	for _, f := range list.Failed {
		fmt.Fprintf(table, "%s\t%s\t%s/%s\t%d\t%s\t%.*s\n",
			f.ID, describeOwner(f.Owner), f.Kind, f.Trigger, f.Attempts,
			f.Time.Local().Format(time.DateTime), errorColumn, console.Quote(f.Error))
	}
	return table.Flush()
}

// Show prints one entry, with its request.
func Show(ctx context.Context, s connect.Server, id string, asJSON bool) error {
	f, err := s.ShowFailed(ctx, id)
	if err != nil {
		return err
	}
	if asJSON {
		return console.PrintJSON(os.Stdout, f)
	}
	fmt.Printf("id        %s\nfunction  %s\ntrigger   %s/%s\nattempts  %d\ntime      %s\nerror     %s\n\n%s %s\n",
		f.ID, describeOwner(f.Owner), f.Kind, f.Trigger, f.Attempts,
		f.Time.Local().Format(time.DateTime), console.Quote(f.Error),
		f.Method, console.Quote(f.Host+f.Path))
	for _, name := range slices.Sorted(maps.Keys(f.Headers)) {
		for _, value := range f.Headers[name] {
			fmt.Printf("%s: %s\n", name, console.Quote(value))
		}
	}
	if body := cmp.Or(f.Body, string(f.BodyBase64)); body != "" {
		fmt.Printf("\n%s\n", console.Quote(body))
	}
	return nil
}

// Settle retries or drops work, as the verb says, and prints done with the count.
// Without IDs, it takes all that the query picks.
func Settle(ctx context.Context, s connect.Server, verb, done string, query api.FailedQuery, ids []string) error {
	if len(ids) == 0 {
		ids = []string{""}
	}
	total := 0
	for _, id := range ids {
		query.ID = id
		n, err := s.SettleFailed(ctx, verb, query)
		if err != nil {
			return err
		}
		total += n
	}
	fmt.Println(done, total)
	return nil
}

// ShowCall prints the state of an asynchronous call.
func ShowCall(ctx context.Context, s connect.Server, id string, asJSON bool) error {
	call, err := s.CallStatus(ctx, id)
	if err != nil {
		return err
	}
	if asJSON {
		return console.PrintJSON(os.Stdout, call)
	}
	fmt.Printf("id        %s\nfunction  %s\nstate     %s\nattempts  %d\n", call.ID,
		describeOwner(call.Owner), call.State, call.Attempts)
	if call.Status != 0 {
		fmt.Printf("status    %d\n", call.Status)
	}
	if call.Error != "" {
		fmt.Printf("error     %s\n", console.Quote(call.Error))
	}
	return nil
}

func describeOwner(owner protocol.Owner) string {
	if owner.Preview != "" {
		return fmt.Sprintf("%s/%s (preview %s)", owner.Namespace, owner.Function, console.Quote(owner.Preview))
	}
	return owner.Namespace + "/" + owner.Function
}
