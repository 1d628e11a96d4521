package console

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// PrintJSON prints a value for scripts, indented.
func PrintJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// PrintEntries starts each entry on a line of its own, and indents its further lines.
func PrintEntries(w io.Writer, entries []string) {
	for _, entry := range entries {
		fmt.Fprintln(w, strings.ReplaceAll(Text(entry), "\n", "\n    "))
	}
}

// Quote returns text as it is, or quoted if it has characters that a terminal would obey.
func Quote(text string) string {
	if !utf8.ValidString(text) ||
		strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) && r != '\n' && r != '\t' }) {
		return strconv.Quote(text)
	}
	return text
}

// ShellWord quotes text for a command that the user will paste.
func ShellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n'\"\\$`&|;<>()[]{}*?!#~") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
