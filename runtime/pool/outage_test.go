package pool

import (
	"errors"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/wire"
)

func TestColdStartSitsOutAnOutageButNotForEver(t *testing.T) {
	away := wire.Outage(errors.New("the API server is away"))
	inRig(t, func(w *rig) {
		w.backend.failStarts(away)
		time.AfterFunc(maxOutageWait/2, func() { w.backend.failStarts(nil) })
		w.call(w.fn("patient-1"), 0)
	})
	inRig(t, func(w *rig) {
		w.backend.failStarts(away)
		f, began := w.fn("unlucky-1"), time.Now()
		_, err := w.router.request(f.Version, f.Limits, 0)
		expectError(w, err, false, "the API server is away")
		if waited := time.Since(began); waited < maxOutageWait || waited > maxOutageWait+2*time.Second {
			w.Errorf("the request was refused after %v, want %v", waited, maxOutageWait)
		}
	})
}
