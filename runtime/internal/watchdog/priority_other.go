//go:build !linux

package watchdog

// demote is never called here, as only Linux shows which threads are busy.
func demote(_, _ int) {}
