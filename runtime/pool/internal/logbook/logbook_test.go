package logbook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/storage"
)

var hello, other = types.NamespacedName{Namespace: "default", Name: "hello"}, types.NamespacedName{Namespace: "default", Name: "other"}

// epoch is the time of a line at the start of the fake clock.
const epoch = "2000-01-01T00:00:00.000Z "

// gate stands before real storage. It counts writes, and can refuse them.
type gate struct {
	next  http.RoundTripper
	puts  atomic.Int32
	bytes atomic.Int64
	shut  atomic.Bool
}

func (g *gate) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPut || req.Method == http.MethodPost {
		if g.shut.Load() {
			return nil, errors.New("the disk is full")
		}
		g.puts.Add(1)
		g.bytes.Add(req.ContentLength)
	}
	return g.next.RoundTrip(req)
}

func withBook(t *testing.T, test func(*testing.T, *Book, *gate)) {
	synctest.Test(t, func(t *testing.T) {
		endpoint, client := wire.InMemory()
		g := &gate{next: client.Transport}
		client.Transport = g
		book := New(protocol.Storage{Client: client}, slog.New(slog.DiscardHandler))
		config := storage.Config{Dir: t.TempDir(), Endpoint: endpoint}
		var parts sync.WaitGroup
		t.Cleanup(parts.Wait)
		parts.Go(func() { _ = storage.Run(t.Context(), config) })
		parts.Go(func() { book.Run(t.Context()) })
		test(t, book, g)
	})
}

func read(t *testing.T, book *Book, function types.NamespacedName) (text string) {
	t.Helper()
	err := book.Read(t.Context(), function, false, func(lines []byte) error {
		text += string(lines)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestLinesAreWholeTimedAndCut(t *testing.T) {
	withBook(t, func(t *testing.T, book *Book, _ *gate) {
		a, b := book.Writer(hello), book.Writer(hello)
		fmt.Fprint(a, "one ")
		fmt.Fprint(b, "two\n\nunended")
		fmt.Fprint(a, "line\nx", strings.Repeat("é", maxLine))
		fmt.Fprint(a, "more\n")
		a.Flush()
		b.Flush()
		want := []string{"two", "", "one line", "x" + strings.Repeat("é", maxLine/2-1) + " [cut]", "unended"}
		if got := read(t, book, hello); got != epoch+strings.Join(want, "\n"+epoch)+"\n" {
			t.Errorf("got %q", got)
		}
		if got := read(t, book, other); got != "" {
			t.Errorf("a silent function has %q", got)
		}
	})
}

func TestLinesAreStoredInBatchesAndLeaveMemory(t *testing.T) {
	withBook(t, func(t *testing.T, book *Book, g *gate) {
		for range 100 {
			book.Note(hello, "line")
			time.Sleep(batchDelay / 50)
		}
		time.Sleep(time.Hour)
		if puts := g.puts.Load(); puts > 3 {
			t.Errorf("%d writes to storage", puts)
		}
		restarted := New(book.storage, book.log)
		if lines := strings.Count(read(t, restarted, hello), "\n"); lines != 100 {
			t.Errorf("%d lines are stored, want 100", lines)
		}
		book.mu.Lock()
		defer book.mu.Unlock()
		if len(book.unstored)+len(book.followers) > 0 {
			t.Error("a quiet function holds memory")
		}
	})
}

func TestLinesOutlastAFailureOfStorage(t *testing.T) {
	withBook(t, func(t *testing.T, book *Book, g *gate) {
		g.shut.Store(true)
		book.Note(hello, "first")
		time.Sleep(time.Minute + time.Second)
		g.shut.Store(false)
		time.Sleep(time.Minute)
		if got := read(t, New(book.storage, book.log), hello); got != epoch+"gitfn: first\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestFollowerGetsEachLineOnce(t *testing.T) {
	withBook(t, func(t *testing.T, book *Book, _ *gate) {
		book.Note(hello, "stored")
		time.Sleep(time.Minute)
		book.Note(hello, "unstored")
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		time.AfterFunc(time.Minute, func() {
			book.Note(other, "not this one")
			book.Note(hello, "new")
		})
		var got strings.Builder
		err := book.Read(ctx, hello, true, func(lines []byte) error {
			for line := range strings.Lines(string(lines)) {
				got.WriteString(line[len(epoch):])
			}
			return nil
		})
		if err != nil || got.String() != "gitfn: stored\ngitfn: unstored\ngitfn: new\n" {
			t.Errorf("got %q, %v", got.String(), err)
		}
	})
}

func TestFloodKeepsTheEndAndWaitsForNobody(t *testing.T) {
	withBook(t, func(t *testing.T, book *Book, _ *gate) {
		go book.Read(t.Context(), hello, true, func([]byte) error { //nolint:errcheck // It is stuck on purpose.
			<-t.Context().Done()
			return t.Context().Err()
		})
		synctest.Wait()
		book.Note(other, "quiet")
		w := book.Writer(hello)
		for range 200 {
			fmt.Fprint(w, strings.Repeat("flood\n", 2000))
		}
		fmt.Fprint(w, strings.Repeat("x", 4*maxSize), "\nlast\n")

		book.mu.Lock()
		for f := range book.followers {
			if size := max(len(f.unread), len(book.unstored[hello])); size > 2*maxSize {
				t.Errorf("%d bytes are in memory", size)
			}
		}
		book.mu.Unlock()
		time.Sleep(time.Minute)
		got := read(t, book, hello)
		if len(got) > maxSize || len(got) < maxSize-100 || !strings.HasPrefix(got, epoch) || !strings.HasSuffix(got, "last\n") {
			t.Errorf("kept %d bytes, from %q to %q", len(got), got[:40], got[len(got)-40:])
		}
		if got := read(t, book, other); got != epoch+"gitfn: quiet\n" {
			t.Errorf("the other function has %q", got)
		}
	})
}

func TestWritesAreInProportionAndTheOldestLinesGo(t *testing.T) {
	withBook(t, func(t *testing.T, book *Book, g *gate) {
		// This is how gitfn stored a log before it had segments.
		all := strings.Repeat(epoch+"unsegmented\n", 1000)
		if err := book.storage.Put(t.Context(), protocol.LogPrefix+"default/hello", strings.NewReader(all)); err != nil {
			t.Fatal(err)
		}
		for n := range 400 {
			text := fmt.Sprintf("%01000d", n)
			all += time.Now().UTC().Format(timeFormat) + "gitfn: " + text + "\n"
			book.Note(hello, text)
			if time.Sleep(time.Second); n%50 == 0 || n == 399 {
				if got, want := read(t, book, hello), string(tail([]byte(all))); got != want {
					t.Fatalf("after %d lines the log has %d bytes, from %.40q; want %d, from %.40q", n, len(got), got, len(want), want)
				}
			}
		}
		time.Sleep(time.Minute)
		if written := g.bytes.Load(); written != int64(len(all)) {
			t.Errorf("%d bytes were written for a log of %d", written, len(all))
		}
		objects, err := book.storage.List(t.Context())
		var stored int64
		for _, object := range objects {
			stored += object.Size
		}
		if err != nil || stored < maxSize || stored > maxSize+segmentSize+4<<10 {
			t.Errorf("storage holds %d bytes, %v", stored, err)
		}
	})
}
