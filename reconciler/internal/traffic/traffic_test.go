package traffic

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
)

func TestSampler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, start := types.NamespacedName{Namespace: "shop", Name: "cart"}, time.Now().Unix()
		var untaken []protocol.Traffic
		var routerErr error
		coldStarts, asked := uint32(7), 0
		s := &Sampler{
			Take: func(context.Context) (traffic []protocol.Traffic, _ error) {
				traffic, untaken = untaken, nil
				return traffic, routerErr
			},
			Activity: func(context.Context) ([]protocol.Activity, error) {
				asked++
				return []protocol.Activity{{Function: key, ColdStarts: coldStarts}}, nil
			},
		}
		go s.Run(t.Context())
		want := func(points ...Point) {
			t.Helper()
			err := s.Read(t.Context(), []types.NamespacedName{key}, func(_ int, function Function) {
				if diff := cmp.Diff(points, function.Points); diff != "" {
					t.Errorf("points (-want +got):\n%s", diff)
				}
			})
			if !errors.Is(err, routerErr) {
				t.Errorf("error %v, want %v", err, routerErr)
			}
		}
		sleep := func(d time.Duration) {
			time.Sleep(d)
			synctest.Wait()
		}
		// The Sampler holds its lock while it asks the routers and poolmgr.
		report := func(starts uint32, err error, traffic ...protocol.Traffic) {
			s.mu.Lock()
			defer s.mu.Unlock()
			untaken, coldStarts, routerErr = traffic, starts, err
		}

		if sleep(65 * time.Second); asked != 1 {
			t.Errorf("with no request and no reader, poolmgr was asked %d times", asked)
		}
		// Two routers have served it, and nobody looks.
		report(8, nil, protocol.Traffic{Function: key, Requests: 3, Errors: 1}, protocol.Traffic{Function: key, Requests: 2})
		sleep(20 * time.Second)
		first := Point{Time: start + 60, Requests: 5, Errors: 1, ColdStarts: 1}
		// A reader need not wait for the Step's end. poolmgr has restarted, and a router is away.
		report(2, errors.New("away"), protocol.Traffic{Function: key, Requests: 1})
		want(first, Point{Time: start + 80, Requests: 1, ColdStarts: 2})
		sleep(Window)
		want()
	})
}
