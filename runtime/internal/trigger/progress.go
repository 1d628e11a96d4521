package trigger

import "time"

// Phase is what a Delivery is doing.
type Phase int

// The phases. A Delivery that has not begun is Waiting.
const (
	Waiting Phase = iota
	Calling
	// GivingUp lasts until the work is stored as failed.
	GivingUp
	Succeeded
	Failed
)

// Progress is how far a Delivery has come. One that is stored can be resumed.
type Progress struct {
	Phase Phase `json:"phase,omitempty"`
	// Attempts counts the calls that reached the function and have ended.
	Attempts int `json:"attempts,omitempty"`
	// Failures counts the tries that used up a retry.
	Failures int `json:"failures,omitempty"`
	// Status and Error describe the last try.
	Status int    `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
	// Cut says that the last try was cut off because gitfn stopped.
	Cut bool `json:"cut,omitempty"`
	// Due is when the pause before the next try ends.
	Due time.Time `json:"due,omitzero"`
}

// Ended reports whether nothing is left to do.
func (p Progress) Ended() bool { return p.Phase == Succeeded || p.Phase == Failed }

// Resumed returns the progress from which to go on, after the Delivery that stored p has
// stopped. If it stopped during a call, atMostOnce counts that call as a failed attempt.
func (p Progress) Resumed(atMostOnce bool) Progress {
	switch {
	case p.Phase != Calling:
		return p
	case atMostOnce:
		return Progress{
			Attempts: p.Attempts + 1, Failures: p.Failures + 1,
			Cut: true, Error: ErrStopped.Error() + " before the call had ended",
		}
	}
	p.Phase = Waiting
	return p
}
