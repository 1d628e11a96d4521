package router

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
)

// trafficBaseline holds the metrics' values at the last takeTraffic. The dashboard's plots are
// the differences from it, so a request need not be counted a second time for them.
type trafficBaseline struct {
	mu        sync.Mutex
	at        time.Time
	requests  map[prometheus.Counter]uint32
	durations map[prometheus.Observer][len(protocol.DurationBounds)]uint32
}

// takeTraffic answers POST /traffic.
func (m *metrics) takeTraffic() []protocol.Traffic {
	last := &m.baseline
	last.mu.Lock()
	defer last.mu.Unlock()
	type read struct {
		outcome
		series
	}
	m.mu.RLock()
	all := make([]read, 0, len(m.series))
	for key, s := range m.series {
		all = append(all, read{key, s})
	}
	m.mu.RUnlock()

	// The maps are made anew, which drops the series that have been pruned.
	requests := make(map[prometheus.Counter]uint32, len(all))
	durations := make(map[prometheus.Observer][len(protocol.DurationBounds)]uint32, len(last.durations))
	changed := map[types.NamespacedName]protocol.Traffic{}
	for _, s := range all {
		var counter, histogram dto.Metric
		_ = s.requests.Write(&counter) // Writing a counter or a histogram never fails.
		requests[s.requests] = uint32(uint64(counter.GetCounter().GetValue()))
		if _, seen := durations[s.duration]; !seen {
			durations[s.duration] = last.durations[s.duration]
		}
		fresh := requests[s.requests] - last.requests[s.requests]
		if fresh == 0 || s.function.Name == "" {
			continue
		}
		traffic := changed[s.function]
		traffic.Function, traffic.Requests = s.function, traffic.Requests+fresh
		if s.status >= http.StatusInternalServerError {
			traffic.Errors += fresh
		}
		_ = s.duration.(prometheus.Metric).Write(&histogram)
		now := durations[s.duration]
		for i, bucket := range histogram.GetHistogram().GetBucket()[:len(now)] {
			now[i] = uint32(bucket.GetCumulativeCount())
			traffic.Durations[i] = now[i] - last.durations[s.duration][i]
		}
		changed[s.function], durations[s.duration] = traffic, now
	}
	stale := time.Since(last.at) > protocol.TrafficMaxAge
	last.at, last.requests, last.durations = time.Now(), requests, durations
	traffic := []protocol.Traffic{}
	for _, each := range changed {
		if !stale {
			traffic = append(traffic, each)
		}
	}
	return traffic
}
