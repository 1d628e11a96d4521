// Package poll lets a test wait for a condition, and never for a time.
package poll

import (
	"testing"
	"time"
)

// Patience is long, since a loaded machine must not fail a test.
const Patience = 3 * time.Minute

// Until returns once done is true, and ends the test if that takes longer than Patience.
// The failure then includes what each of details returns, such as a server's log.
func Until(t testing.TB, what string, done func() bool, details ...func() string) {
	t.Helper()
	until(t, 100*time.Millisecond, what, done, details)
}

// Closely is Until for a benchmark, where a long pause would count as the measured time.
// It never pauses for more than maxPause.
func Closely(t testing.TB, maxPause time.Duration, what string, done func() bool) {
	t.Helper()
	until(t, maxPause, what, done, nil)
}

func until(t testing.TB, maxPause time.Duration, what string, done func() bool, details []func() string) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(pause*5/4, maxPause) {
		if time.Now().After(deadline) {
			for _, detail := range details {
				what += "\n" + detail()
			}
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}
