package router

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
)

// metrics has series only for functions that exist and have been called.
// Requests that were for no function count under an empty name.
type metrics struct {
	rebuilds  prometheus.Counter
	fallbacks prometheus.Counter
	unlogged  prometheus.Counter
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	table     *atomic.Pointer[table]

	mu     sync.RWMutex
	series map[outcome]series

	baseline trafficBaseline
}

type outcome struct {
	function types.NamespacedName
	status   int
}

// series caches the metrics of one outcome, which saves each request a lookup by labels.
type series struct {
	requests prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(registerer prometheus.Registerer, current *atomic.Pointer[table], waiting func() int) *metrics {
	factory := promauto.With(registerer)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gitfn_requests_waiting", Help: "Requests that wait for an instance.",
	}, func() float64 { return float64(waiting()) })
	return &metrics{
		table: current, series: map[outcome]series{}, baseline: trafficBaseline{at: time.Now()},
		rebuilds: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitfn_router_table_rebuilds_total", Help: "Routing tables built.",
		}),
		fallbacks: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitfn_fallback_requests_total", Help: "Requests that matched no route, and went to the fallback.",
		}),
		unlogged: factory.NewCounter(prometheus.CounterOpts{
			Name: "gitfn_access_log_dropped_total",
			Help: "Lines that the access log was too slow for, or failed to write.",
		}),
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gitfn_requests_total", Help: "Requests that have ended, by status. 499 means that the caller left.",
		}, []string{"namespace", "function", "code"}),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gitfn_request_duration_seconds", Help: "Time from a request's arrival to the end of its response.",
			Buckets: protocol.DurationBounds[:],
		}, []string{"namespace", "function"}),
	}
}

func (m *metrics) observe(req *request) {
	key := outcome{req.function, req.status}
	m.mu.RLock()
	s, ok := m.series[key]
	m.mu.RUnlock()
	if !ok {
		s, ok = m.add(key)
	}
	if ok {
		s.requests.Inc()
		s.duration.Observe(time.Since(req.start).Seconds())
	}
}

// add makes the series of an outcome, unless its function was removed during the request.
func (m *metrics) add(key outcome) (series, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gone(key.function) {
		return series{}, false
	}
	m.series[key] = series{
		requests: m.requests.WithLabelValues(key.function.Namespace, key.function.Name, strconv.Itoa(key.status)),
		duration: m.durations.WithLabelValues(key.function.Namespace, key.function.Name),
	}
	return m.series[key], true
}

// prune deletes the series of functions that have gone.
func (m *metrics) prune() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key := range m.series {
		if m.gone(key.function) {
			m.requests.DeleteLabelValues(key.function.Namespace, key.function.Name, strconv.Itoa(key.status))
			m.durations.DeleteLabelValues(key.function.Namespace, key.function.Name)
			delete(m.series, key)
		}
	}
}

func (m *metrics) gone(function types.NamespacedName) bool {
	state := m.table.Load().state
	return function.Name != "" && (state == nil || !state.Reachable(function))
}
