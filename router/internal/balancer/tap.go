package balancer

import (
	"context"
	"crypto/rand"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
)

const (
	tapInterval = 250 * time.Millisecond
	tapTimeout  = 2 * time.Second
	// maxReconnectPause bounds the back-off while poolmgr cannot be reached.
	maxReconnectPause = time.Second
)

// tap reports to poolmgr at each interval, and at once when that is urgent. It sends nothing
// while the router is idle.
func (b *Balancer) tap(ctx context.Context, pool protocol.Pool) {
	ticker := time.NewTicker(tapInterval)
	defer ticker.Stop()
	for router, wasEmpty := rand.Text(), true; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-b.urgent:
		}
		report := b.report()
		empty := len(report.Versions)+len(report.Dead)+len(report.Overdue) == 0
		if empty && wasEmpty {
			continue
		}
		report.Router, wasEmpty = router, empty
		call, cancel := context.WithTimeout(ctx, tapTimeout)
		if err := pool.Tap(call, report); err != nil && ctx.Err() == nil {
			b.log.Debug("poolmgr did not take a report of use", "error", err)
		}
		cancel()
	}
}

// report describes the current use. A lost instance is in every report until poolmgr withdraws
// it, so a report that fails needs no retry.
func (b *Balancer) report() (report protocol.Tap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for v := range b.active {
		use := protocol.Use{Version: v.name, Demand: v.queue.Len(), Waiting: v.queue.Len()}
		v.reported, v.active = use.Waiting, use.Waiting > 0
		for _, i := range v.instances {
			use.Demand += i.inFlight
			use.Streaming += int(i.streaming.Load())
			if i.used {
				use.Used = append(use.Used, i.id)
			}
			i.used = i.inFlight > 0
			if i.dead && !i.withdrawn {
				report.Dead, v.active = append(report.Dead, i.id), true
			} else if i.overdue && !i.withdrawn {
				report.Overdue, v.active = append(report.Overdue, i.id), true
			}
			v.active = v.active || i.used
		}
		if use.Demand > 0 || len(use.Used) > 0 {
			report.Versions = append(report.Versions, use)
		}
		if !v.active {
			delete(b.active, v)
			b.tidy(v)
		}
	}
	return report
}
