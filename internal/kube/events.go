package kube

import (
	"context"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// An object can get eventBurst Events with the same reason at once, and after that one in
	// each eventInterval.
	eventBurst    = 50
	eventInterval = 30 * time.Second
	// maxEvent is the most bytes in an Event's message.
	maxEvent = 1 << 10
	// eventTimeout bounds one write. Events are written in turn, so a slow one delays the rest.
	eventTimeout = 10 * time.Second
)

// Record writes a Kubernetes Event in the background, and never blocks. Repeats are folded into
// one Event. An Event is dropped if its object is over its rate limit, or if 1,000 others are
// waiting to be written.
func (c *Cluster) Record(part string, about client.Object, eventType, reason, message string) {
	recorder := c.events().NewRecorder(c.Scheme(), corev1.EventSource{Component: "gitfn-" + part})
	recorder.Event(about, eventType, reason, oneLine(message))
}

// writeEvents starts the writer of Events, which lasts until ctx ends.
func writeEvents(ctx context.Context, to client.Client) record.EventBroadcaster {
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		BurstSize: eventBurst, QPS: float32(1 / eventInterval.Seconds()),
		// Each reason has its own rate limit, so that the Events of many pushes cannot crowd out
		// the Event of a rollback.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
	}))
	events.StartRecordingToSink(eventSink{to})
	return events
}

// oneLine makes a tool's output fit a row of kubectl's table.
func oneLine(text string) string {
	isBlank := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return shorten(strings.Join(strings.FieldsFunc(text, isBlank), " "), maxEvent, " [...] ")
}

type eventSink struct{ client client.Client }

func (s eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	return withTimeout(event, func(ctx context.Context, e *corev1.Event) error { return s.client.Create(ctx, e) })
}

func (s eventSink) Update(event *corev1.Event) (*corev1.Event, error) {
	return withTimeout(event, func(ctx context.Context, e *corev1.Event) error { return s.client.Update(ctx, e) })
}

func (s eventSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	return withTimeout(event, func(ctx context.Context, e *corev1.Event) error {
		return s.client.Patch(ctx, e, client.RawPatch(types.StrategicMergePatchType, patch))
	})
}

func withTimeout(event *corev1.Event, write func(context.Context, *corev1.Event) error) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(context.Background(), eventTimeout)
	defer cancel()
	event = event.DeepCopy()
	return event, write(ctx, event)
}
