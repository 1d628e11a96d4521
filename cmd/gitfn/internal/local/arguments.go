package local

import (
	"os"
	"strings"
	"unsafe"
)

// HideLogins overwrites the login of each URL on this process's command line, which other
// users, and functions with no PID namespace, can read. os.Args keeps copies of the originals.
func HideLogins() {
	for i, argument := range os.Args {
		_, rest, _ := strings.Cut(argument, "://")
		end := strings.LastIndex(rest, "@")
		if end <= 0 {
			continue
		}
		os.Args[i] = strings.Clone(argument)
		// Go's arguments are the very bytes that the kernel shows.
		copy(unsafe.Slice(unsafe.StringData(rest), end), strings.Repeat("*", end))
	}
}
