//go:build !linux

package initproc

// Only Linux has a sandbox, so no files are ever received here.
const closeOnExec = 0
