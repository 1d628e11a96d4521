package protocol

import (
	"context"
	"math"
	"net/http"
	"net/url"
	"time"
)

// Counts is what one router has seen of a Channel's routed requests since its
// sequence last changed. A router counts only while the Channel has a canary.
type Counts struct {
	Sequence int64 `json:"sequence"`
	// Live and Canary are keyed by a function's NAMESPACE/NAME.
	Live   map[string]Count `json:"live,omitempty"`
	Canary map[string]Count `json:"canary,omitempty"`
}

// Count sums up one function's answers. It leaves out requests whose caller hung up early.
type Count struct {
	Requests int64 `json:"requests"`
	// Errors counts the statuses from 500 up, the router's own too.
	Errors int64 `json:"errors"`
	// Latency is a histogram of the time until the response's headers, without any wait for a
	// new instance. Entry i counts the times above the bound before it and up to
	// LatencyBound(i). The last entry also counts all longer times.
	Latency [LatencyBuckets]int64 `json:"latency"`
}

// LatencyBuckets reach from a millisecond to over three minutes.
const LatencyBuckets = 72

// LatencyBound returns a bucket's upper bound, which doubles every four buckets.
func LatencyBound(bucket int) time.Duration {
	return time.Duration(float64(time.Millisecond) * math.Exp2(float64(bucket)/4))
}

// Counts returns a list with this router's Counts. It is a list so that a client of several
// routers can have the same method.
func (r Router) Counts(ctx context.Context, channel string) ([]Counts, error) {
	var counts Counts
	err := r.Call(ctx, http.MethodGet, "/counts/"+url.PathEscape(channel), nil, &counts)
	return []Counts{counts}, err
}
