package backend

import v1 "gitfn.dev/gitfn/specs/v1"

// Kind says what serves an instance's requests. Each has one entry in the table `kinds` of
// package pod, and one implementation of `container` in package sidecar.
type Kind int

const (
	// Handler is a function that one of gitfn's own runtimes loads.
	Handler Kind = iota
	// FissionImage is a function that an environment image loads, by Fission's contract.
	FissionImage
)

// KindOf returns the kind of a runtime's pods. `gitfn up` has only handlers, as it runs no images.
func KindOf(runtime v1.Runtime) Kind {
	if runtime.Language == "" {
		return FissionImage
	}
	return Handler
}
