// Package traffic keeps the last half hour of each function's requests and cold starts, in memory.
//
// It takes them from counters that the routers and poolmgr keep anyway. A function
// without requests costs nothing. A Sampler is safe for concurrent use.
package traffic

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
)

const (
	// Step is the time that one Point covers.
	Step = 10 * time.Second
	// Window is the time that all kept Points cover.
	Window = 30 * time.Minute
	// freshFor bounds the samples that readers cause.
	freshFor = time.Second
	timeout  = 2 * time.Second
)

// Point is one Step of a function's traffic.
type Point struct {
	// Time is its start, in Unix seconds.
	Time       int64  `json:"time"`
	Requests   uint32 `json:"requests"`
	Errors     uint32 `json:"errors"`
	ColdStarts uint32 `json:"coldStarts"`
	// Durations is as in protocol.Traffic.
	Durations [len(protocol.DurationBounds)]uint32 `json:"durations"`
}

// Add adds the counts of another Point.
func (p *Point) Add(other Point) {
	p.Requests += other.Requests
	p.Errors += other.Errors
	p.ColdStarts += other.ColdStarts
	for i, count := range other.Durations {
		p.Durations[i] += count
	}
}

// Sampler gathers the Points.
type Sampler struct {
	// Take returns what the routers have not given yet. It can return some with an error.
	Take     func(context.Context) ([]protocol.Traffic, error)
	Activity func(context.Context) ([]protocol.Activity, error)

	mu     sync.Mutex
	points map[types.NamespacedName][]Point
	// coldStarts is nil until poolmgr has answered.
	coldStarts map[types.NamespacedName]uint32
	instances  map[types.NamespacedName][]protocol.InstanceState
	// sampled is the time of the last sample, and asked that of the last which included poolmgr.
	sampled, asked time.Time
	err            error
}

// Run samples at the start of each Step, until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	for {
		s.mu.Lock()
		s.sample(ctx, false)
		s.mu.Unlock()
		if !loop.Sleep(ctx, time.Until(time.Now().Truncate(Step).Add(Step))) {
			return
		}
	}
}

// Function is what is known of one function.
type Function struct {
	// Points is oldest first, and leaves out the Steps in which nothing happened.
	Points    []Point
	Instances []protocol.InstanceState
}

// Read calls use with each of the functions as it is now. use must not keep Points.
// The error says that a part did not answer, so that something may be missing.
func (s *Sampler) Read(
	ctx context.Context, functions []types.NamespacedName, use func(i int, function Function),
) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.asked) >= freshFor {
		s.sample(context.WithoutCancel(ctx), true) // What is taken must not be lost with a reader that leaves.
	}
	for i, key := range functions {
		use(i, Function{s.points[key], s.instances[key]})
	}
	return s.err
}

func (s *Sampler) sample(ctx context.Context, watched bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A sample is taken as each Step starts, so all since the last one belongs to that one's Step.
	now, began := time.Now(), s.sampled
	if now.Sub(began) > 2*Step {
		began = now
	}
	s.sampled = now
	step := began.Truncate(Step).Unix()

	traffic, err := s.Take(ctx)
	for _, t := range traffic {
		s.add(t.Function, Point{Time: step, Requests: t.Requests, Errors: t.Errors, Durations: t.Durations})
	}
	// There is no cold start without a request.
	if watched || len(traffic) > 0 || s.coldStarts == nil {
		err = errors.Join(err, s.samplePool(ctx, step))
		s.asked = time.Now()
	}
	s.err = err

	oldest := now.Add(-Window).Unix()
	for key, points := range s.points {
		if points[len(points)-1].Time < oldest {
			delete(s.points, key)
		} else if points[0].Time < oldest {
			s.points[key] = slices.DeleteFunc(points, func(p Point) bool { return p.Time < oldest })
		}
	}
}

func (s *Sampler) samplePool(ctx context.Context, step int64) error {
	all, err := s.Activity(ctx)
	s.instances = map[types.NamespacedName][]protocol.InstanceState{}
	if err != nil {
		return err
	}
	counts := make(map[types.NamespacedName]uint32, len(all))
	for _, activity := range all {
		key, fresh := activity.Function, activity.ColdStarts
		counts[key], s.instances[key] = fresh, activity.Instances
		if before := s.coldStarts[key]; before <= fresh { // Otherwise poolmgr has restarted.
			fresh -= before
		}
		if fresh > 0 && s.coldStarts != nil {
			s.add(key, Point{Time: step, ColdStarts: fresh})
		}
	}
	s.coldStarts = counts
	return nil
}

func (s *Sampler) add(key types.NamespacedName, point Point) {
	if s.points == nil {
		s.points = map[types.NamespacedName][]Point{}
	}
	if points := s.points[key]; len(points) > 0 && points[len(points)-1].Time >= point.Time {
		points[len(points)-1].Add(point)
	} else {
		s.points[key] = append(points, point)
	}
}
