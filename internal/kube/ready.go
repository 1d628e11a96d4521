package kube

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// maxMessage keeps a message well under the 32 KiB that a condition can hold.
const maxMessage = 8 << 10

// SetReady sets the Ready condition, and reports whether that changed it. The
// reason is for programs and the message for people.
func SetReady(status *v1.Status, generation int64, ready metav1.ConditionStatus, reason, message string) bool {
	return meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1.Ready, Status: ready, Reason: reason, Message: Shorten(message), ObservedGeneration: generation,
	})
}

// Shorten makes text fit in a status. It cuts the middle, since a message
// starts with what failed and a tool's output ends with why.
func Shorten(text string) string { return shorten(text, maxMessage, "\n[...]\n") }

func shorten(text string, limit int, gap string) string {
	if len(text) > limit {
		text = text[:limit/4] + gap + text[len(text)-limit/2:]
	}
	// JSON replaces invalid UTF-8, so the stored status would never equal the wanted one.
	return strings.ToValidUTF8(text, "?")
}

// ReadyAt returns the Ready condition if it describes that generation of the spec, else nil.
func ReadyAt(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1.Ready); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}
