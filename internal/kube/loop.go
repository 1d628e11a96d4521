package kube

import "gitfn.dev/gitfn/internal/loop"

// These have moved to package loop, and stay here until their callers have followed.
type (
	// Signal is loop.Signal.
	Signal = loop.Signal
	// Backoff is loop.Backoff.
	Backoff = loop.Backoff
)

// Likewise.
var (
	NewSignal  = loop.NewSignal
	Sleep      = loop.Sleep
	Background = loop.Background
)
