package logbook

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const timeFormat = "2006-01-02T15:04:05.000Z "

// Writer turns the output of one instance into lines of its function's log, so
// that the lines of two instances never mix. It is safe for concurrent use.
type Writer struct {
	book     *Book
	function types.NamespacedName

	mu sync.Mutex
	// line is the last line, which has no newline yet. It keeps one byte beyond maxLine, to show
	// that it was cut.
	line []byte
}

// Writer returns a Writer for one instance of a function.
func (b *Book) Writer(function types.NamespacedName) *Writer {
	return &Writer{book: b, function: function}
}

// Note adds gitfn's own words to a function's log.
func (b *Book) Note(function types.NamespacedName, text string) {
	fmt.Fprintln(b.Writer(function), "gitfn:", text)
}

// LastLine returns a time just after that of a function's last line, or the zero time if it has
// none.
func (b *Book) LastLine(ctx context.Context, function types.NamespacedName) (after time.Time, err error) {
	err = b.Read(ctx, function, false, func(lines []byte) error {
		for line := range bytes.Lines(lines) {
			if at, err := timeOf(line); err == nil {
				after = at.Add(time.Millisecond)
			}
		}
		return nil
	})
	return after, err
}

func timeOf(line []byte) (time.Time, error) {
	return time.Parse(timeFormat, string(line[:min(len(line), len(timeFormat))]))
}

// Write never fails, and never waits for storage or a reader.
func (w *Writer) Write(output []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now().UTC().Format(timeFormat)
	var lines []byte
	for piece := range bytes.Lines(output) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		w.line = append(w.line, piece[:min(len(piece), maxLine+1-len(w.line))]...)
		if !ended {
			break
		}
		if len(w.line) > maxLine {
			w.line = append(bytes.ToValidUTF8(w.line[:maxLine], nil), " [cut]"...)
		}
		lines = appendLines(append(append(lines, now...), w.line...), []byte("\n"))
		w.line = w.line[:0]
	}
	w.book.add(w.function, lines)
	return len(output), nil
}

// Flush ends a last line that has no newline.
func (w *Writer) Flush() {
	w.mu.Lock()
	unended := len(w.line) > 0
	w.mu.Unlock()
	if unended {
		fmt.Fprintln(w)
	}
}
