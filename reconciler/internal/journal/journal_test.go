package journal

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/storagetest"
)

func TestJournal(t *testing.T) {
	storage, clock := storagetest.Start(t, t.TempDir()), time.Now()
	j := New(storage, slog.New(slog.DiscardHandler))
	restart := func() {
		stopped, stop := context.WithCancel(t.Context())
		stop()
		j.Run(stopped, func(string) bool { return true })
		j = New(storage, j.log)
	}
	attempt := func(revision string, serves bool, o Outcome) {
		clock = clock.Add(time.Millisecond)
		a := j.Begin("main", Entry{Revision: revision, Began: clock}, serves)
		if a.Step("load", ""); o.State != "" {
			a.End(o)
		}
	}
	want := func(entries ...string) {
		t.Helper()
		var got []string
		for _, entry := range j.Read(t.Context(), "main") {
			got = append(got, fmt.Sprint(entry.Revision, " ", entry.State, " ", entry.Attempts, entry.Changes))
		}
		if diff := cmp.Diff(entries, got); diff != "" {
			t.Fatalf("entries (-want +got):\n%s", diff)
		}
	}

	attempt("a", false, Outcome{State: v1.Live, Changes: " added"})
	restart()
	attempt("a", true, Outcome{State: v1.Live})
	want("a Live 1 added")

	attempt("b", false, Outcome{State: v1.Pending})
	attempt("c", false, Outcome{State: v1.Rejected})
	restart()
	attempt("c", false, Outcome{State: v1.Rejected})
	attempt("d", false, Outcome{})
	want("d Pending 1", "c Rejected 2", "b Abandoned 1", "a Live 1 added")
	restart()
	want("d Abandoned 1", "c Rejected 2", "b Abandoned 1", "a Live 1 added")

	// No number of broken commits pushes out the one that serves.
	var last []string
	for i := range 2 * keptEntries {
		attempt(fmt.Sprint(i), false, Outcome{State: v1.Rejected})
		last = append([]string{fmt.Sprint(i, " Rejected 1")}, last...)
	}
	want(append(last[:keptEntries], "a Live 1 added")...)
}
