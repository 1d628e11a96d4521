package prepare

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gitfn.dev/gitfn/internal/loop"
)

const (
	tellEvery = 200 * time.Millisecond
	// named is how many functions a line of progress spells out.
	named = 4
)

// progress follows the jobs of one Run.
type progress struct {
	mu          sync.Mutex
	underway    []Job
	done, total int
}

func (p *progress) begin(job Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.underway = append(p.underway, job)
}

func (p *progress) end(job Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.underway, func(other Job) bool { return other.Version == job.Version })
	p.underway, p.done = slices.Delete(p.underway, at, at+1), p.done+1
}

// describe returns the like of "building cart, mail; loading search; 3 of 6 are done".
func (p *progress) describe(building *sync.Map) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	names := map[bool][]string{}
	for _, job := range p.underway {
		_, builds := building.Load(job.Version.Name)
		names[builds] = append(names[builds], job.Version.Spec.Function)
	}
	var parts []string
	add := func(verb string, names []string) {
		if slices.Sort(names); len(names) > named {
			names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
		}
		if len(names) > 0 {
			parts = append(parts, verb+" "+strings.Join(names, ", "))
		}
	}
	add("building", names[true])
	add("loading", names[false])
	if p.total > 1 {
		parts = append(parts, fmt.Sprintf("%d of %d are done", p.done, p.total))
	}
	return strings.Join(parts, "; ")
}

// report calls tell with each new description, until stop has returned. Quick work is never told.
func (p *progress) report(building *sync.Map, tell func(string)) (stop func()) {
	return loop.Background(context.Background(), func(ctx context.Context) {
		for told, ticks := "", time.Tick(tellEvery); ; {
			select {
			case <-ctx.Done():
				if told != "" {
					tell("")
				}
				return
			case <-ticks:
			}
			if now := p.describe(building); now != told {
				told = now
				tell(now)
			}
		}
	})
}
