package api

import "time"

// History is what `gitfn history -o json` prints.
type History struct {
	// Releases is newest first: a canary, the live one, and those before it.
	Releases []Release `json:"releases"`
}

// Release is a Release that is kept.
type Release struct {
	Name     string       `json:"name"`
	Revision string       `json:"revision"`
	State    ReleaseState `json:"state"`
	// Since is when it began to take all the traffic, if it ever did.
	Since   time.Time `json:"since,omitzero"`
	Subject string    `json:"subject"`
	Author  string    `json:"author"`
	// Failure says why it failed as a canary.
	Failure string `json:"failure,omitempty"`
	// WentBackFrom is the commit that served before, if the source went back from it
	// to this ancestor.
	WentBackFrom string `json:"wentBackFrom,omitempty"`
}

// ReleaseState says what became of a Release.
type ReleaseState string

// The states of a Release.
const (
	Live       ReleaseState = "Live"
	Canary     ReleaseState = "Canary"
	Replaced   ReleaseState = "Replaced"
	RolledBack ReleaseState = "RolledBack"
	Failed     ReleaseState = "Failed"
)

// RollbackTo asks for a rollback.
type RollbackTo struct {
	// Revision is a hash, or the start of one. Default: the Release before.
	Revision string `json:"revision,omitempty"`
}
