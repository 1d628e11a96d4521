package console

import (
	"log/slog"
	"strings"
	"testing"
)

func TestEntriesStayReadableAndHarmless(t *testing.T) {
	var out strings.Builder
	log := slog.New(New(&out, slog.LevelInfo, "repository", "main"))
	log.Debug("hidden")
	log.With("repository", "main").Warn("rejected \x1b[2J\r\nfirst\n\tsecond\n", "repository",
		"other", "error", "two\nlines")
	want := " rejected \ufffd[2J repository=other error=\"two\\nlines\"\n           first\n           \tsecond\n"
	if got := out.String()[len("00:00:00"):]; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
