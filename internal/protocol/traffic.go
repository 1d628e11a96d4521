package protocol

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// DurationBounds are the upper bounds, in seconds, by which requests' durations are counted.
var DurationBounds = [...]float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60}

// TrafficMaxAge is how long a router keeps Traffic that nobody has taken. Older Traffic is
// dropped, since a plot would show all of it as one burst.
const TrafficMaxAge = 30 * time.Second

// Traffic sums up the requests to one function that have ended since the last TakeTraffic.
type Traffic struct {
	Function types.NamespacedName `json:"function"`
	Requests uint32               `json:"requests"`
	// Errors counts the statuses from 500 up.
	Errors uint32 `json:"errors"`
	// Durations counts, for each of DurationBounds, the requests that took no longer.
	Durations [len(DurationBounds)]uint32 `json:"durations"`
}

// TakeTraffic returns the Traffic of the functions that had any. Only the leading reconciler calls it.
func (r Router) TakeTraffic(ctx context.Context) (traffic []Traffic, err error) {
	err = r.Call(ctx, http.MethodPost, "/traffic", nil, &traffic)
	return traffic, err
}

// Activity is what poolmgr knows of one function.
type Activity struct {
	Function types.NamespacedName `json:"function"`
	// ColdStarts counts from poolmgr's start.
	ColdStarts uint32          `json:"coldStarts,omitempty"`
	Instances  []InstanceState `json:"instances,omitempty"`
}

// InstanceState describes an instance for people.
type InstanceState struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	// Phase is Starting, Idle, Busy or Draining.
	Phase    string    `json:"phase"`
	Loaded   time.Time `json:"loaded,omitzero"`
	LastUsed time.Time `json:"lastUsed,omitzero"`
}

// Activity lists the functions that have an instance, or have had a cold start.
func (p Pool) Activity(ctx context.Context) (activity []Activity, err error) {
	err = p.Call(ctx, http.MethodGet, "/activity", nil, &activity)
	return activity, err
}
