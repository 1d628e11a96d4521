package queue

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
)

// failedMetrics asks the broker at each scrape, so that every replica gives the same numbers.
type failedMetrics struct{ *queue }

var (
	failedWorkMetric = prometheus.NewDesc("gitfn_failed_work",
		"Entries in the list of failed work. Every replica gives the same number.",
		[]string{"namespace", "function"}, nil)
	fullMetric = prometheus.NewDesc("gitfn_work_room_full",
		"1 for a function that has no room for more asynchronous calls or failed work.",
		[]string{"namespace", "function"}, nil)
)

func (failedMetrics) Describe(to chan<- *prometheus.Desc) {
	to <- failedWorkMetric
	to <- fullMetric
}

func (m failedMetrics) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	backlogs, _ := m.backlogs(ctx) // The other metrics do not need the broker.
	// A function that was handed to another Repository has a backlog in each.
	failed, full := map[types.NamespacedName]float64{}, map[types.NamespacedName]float64{}
	for _, b := range backlogs {
		if failed[b.Key()] += float64(b.Failed); b.Full {
			full[b.Key()] = 1
		}
	}
	for key := range failed {
		to <- prometheus.MustNewConstMetric(
			failedWorkMetric, prometheus.GaugeValue, failed[key], key.Namespace, key.Name)
		to <- prometheus.MustNewConstMetric(
			fullMetric, prometheus.GaugeValue, full[key], key.Namespace, key.Name)
	}
}
