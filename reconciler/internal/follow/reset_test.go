package follow

import (
	"testing"
	"time"
)

func TestAnotherHeadStartsTheWaitAnew(t *testing.T) {
	f, began := &Follower{}, time.Now()
	f.sight("old", began)
	for _, fetch := range []struct {
		head     string
		after    time.Duration
		intended bool
	}{
		{"old", ResetDelay / 2, false},
		{"new", ResetDelay / 2, false},
		{"old", ResetDelay, false},
		{"old", 2 * ResetDelay, true},
	} {
		if f.sight(fetch.head, began.Add(fetch.after)).intended.Load() != fetch.intended {
			t.Errorf("wrong after %+v", fetch)
		}
	}
}
