package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/redact"
)

const (
	// freeDeaths is how often an instance or a router can die under one piece of work
	// before that counts as a failed attempt. It is bounded because the work may be the cause.
	freeDeaths = 3
	// maxWait bounds the pause before another try of what is not the function's fault.
	maxWait = 5 * time.Second
	// storeTimeout bounds one try at storing failed work.
	storeTimeout = 10 * time.Second
)

// Plan is how to deliver some work just now. A commit can change it between attempts.
type Plan struct {
	Target
	Work protocol.Work
	// Gone, if set, says why no attempt can be made any more.
	Gone error
}

// Delivery takes one piece of work to its function: a message, an event, a timer's run or an
// asynchronous call. It ends in one of two ways: with a success, or with the work stored as failed.
type Delivery struct {
	// Plan is asked before each step.
	Plan func() Plan
	// From is where an earlier Delivery of this work stopped.
	From Progress
	// AtMostOnce makes every call that may have run an attempt, whatever ended it. It also
	// lets a try fail once the function has been out of reach for DeliveryTime.
	AtMostOnce bool
	// MaxPause bounds the pause before a retry, which doubles from a second. Default 1 minute.
	MaxPause time.Duration

	// The rest is optional.

	// Slots bounds the calls in flight. Each takes Weight of it, by default 1. Nothing is held
	// during a pause.
	Slots  *semaphore.Weighted
	Weight int64
	// Answered gets a successful answer, with up to Keep bytes of its body. An error
	// fails the attempt, but for ErrStopped.
	Answered func(ctx, inFlight context.Context, answer Answer) error
	Keep     int64
	// GiveUp stores failed work. Default: the Loop's List.
	GiveUp func(context.Context, protocol.Failure) error
	// Changed is told of each new Phase, before the step that it stands for.
	Changed func(Progress)
	// Blocked is told what holds the work up through no fault of its own, and with nil that this
	// has passed.
	Blocked func(error)
}

// Deliver runs a Delivery to its end, or until ctx ends. A call in flight then has DrainTime
// left. If the result has not Ended, the caller must keep the work, for a later Delivery.
func (l *Loop) Deliver(ctx context.Context, d Delivery) Progress {
	inFlight, cut := Draining(ctx)
	defer cut()
	r := &run{Delivery: d, loop: l, progress: d.From.Resumed(d.AtMostOnce)}
	for r.progress.Phase != GivingUp {
		if r.progress.Failures > 0 && !r.outOfRetries() {
			r.enter(Waiting)
			if !loop.Sleep(ctx, time.Until(r.progress.Due)) {
				return r.progress
			}
		}
		if r.outOfRetries() {
			break
		}
		if ctx.Err() != nil {
			return r.progress
		}
		r.enter(Calling)
		answer, err := r.attempt(ctx, inFlight)
		if err == nil && r.Answered != nil {
			err = r.Answered(ctx, inFlight, answer)
		}
		if !r.record(answer, err) {
			return r.progress
		}
	}
	r.giveUp(ctx)
	return r.progress
}

// run is one Delivery under way.
type run struct {
	Delivery
	loop     *Loop
	progress Progress
	deaths   int
	// suspect says that an instance died under the last call, so that the next goes alone.
	suspect bool
}

func (r *run) enter(phase Phase) {
	r.progress.Phase = phase
	if r.Changed != nil {
		r.Changed(r.progress)
	}
}

func (r *run) blocked(err error) {
	if r.Blocked != nil {
		r.Blocked(err)
	}
}

// outOfRetries uses the trigger's present limit, so that a commit can end the retries.
func (r *run) outOfRetries() bool {
	return r.progress.Failures > 0 && r.progress.Failures > r.Plan().Work.Retries
}

// errGone is in the error of an attempt that its Plan ruled out.
var errGone = errors.New("it cannot be delivered")

// attempt repeats a call until it has reached the function and ended there. So an outage uses up
// no retries, and only the function's own failures do.
func (r *run) attempt(ctx, inFlight context.Context) (answer Answer, err error) {
	deadline := time.Now().Add(DeliveryTime)
	stopped := loop.Retry(ctx, maxWait, func() error {
		answer, err = r.call(ctx, inFlight)
		// The router would refuse such a request for ever.
		tooLarge := answer.Status == http.StatusRequestEntityTooLarge ||
			answer.Status == http.StatusRequestHeaderFieldsTooLarge
		undelivered, died := errors.Is(err, ErrUndelivered) && !tooLarge, errors.Is(err, ErrDied)
		switch {
		case undelivered && r.AtMostOnce && time.Now().After(deadline):
			return nil
		case undelivered:
			if ctx.Err() == nil {
				r.blocked(err)
			}
		case died && ctx.Err() != nil: // The shutdown may have killed it, so it counts as stopped.
		case died && !r.AtMostOnce && r.deaths < freeDeaths:
			r.deaths++
			r.suspect = true
		default:
			r.suspect = died && !r.AtMostOnce
			r.blocked(nil)
			return nil
		}
		return err
	})
	if stopped != nil {
		return answer, fmt.Errorf("%w: %w", ErrStopped, err)
	}
	return answer, err
}

// call makes one request, once a slot is free.
func (r *run) call(ctx, inFlight context.Context) (Answer, error) {
	if weight := cmp.Or(r.Weight, 1); r.Slots != nil {
		if err := r.Slots.Acquire(ctx, weight); err != nil {
			return Answer{}, fmt.Errorf("%w: %w", ErrUndelivered, err)
		}
		defer r.Slots.Release(weight)
	}
	leave, err := r.loop.isolation.enter(ctx, r.Plan().Owner.Key(), r.suspect)
	if err != nil {
		return Answer{}, fmt.Errorf("%w: %w", ErrUndelivered, err)
	}
	defer leave()
	plan := r.Plan() // The wait may have outlasted a commit.
	if plan.Gone != nil {
		return Answer{}, fmt.Errorf("%w: %w", errGone, plan.Gone)
	}
	// AtMostOnce uses a new connection for each call. If a router closed a reused one, there
	// would be no telling whether the call had run.
	return r.loop.send(inFlight, plan, r.progress.Attempts+1, r.Keep, !r.AtMostOnce)
}

// record takes in how an attempt ended, and reports whether there is more to do.
func (r *run) record(answer Answer, err error) (more bool) {
	p := &r.progress
	stopped, undelivered := errors.Is(err, ErrStopped), errors.Is(err, ErrUndelivered)
	switch {
	case err == nil:
		p.Attempts++
		p.Status, p.Error, p.Cut, p.Due = answer.Status, "", false, time.Time{}
		r.enter(Succeeded)
		return false
	case errors.Is(err, errGone):
		p.Phase, p.Error = GivingUp, err.Error()
		return true
	case stopped && (undelivered || !r.AtMostOnce):
		p.Phase = Waiting
		return false
	}
	if !undelivered || !r.AtMostOnce {
		p.Attempts++
	}
	p.Failures, p.Cut = p.Failures+1, stopped
	p.Phase, p.Status, p.Error = Waiting, answer.Status, redact.Error(err.Error(), r.Plan().Work)
	p.Due = time.Now().Add(min(time.Second<<min(p.Failures-1, 20), cmp.Or(r.MaxPause, time.Minute)))
	return true
}

// List puts work on the list of failed work.
func (l *Loop) List(ctx context.Context, failure protocol.Failure) error {
	if err := l.Fail(ctx, failure); errors.Is(err, protocol.ErrNoBroker) {
		// Waiting would stop the trigger for good.
		slog.Warn("work has failed, and is dropped because this installation has no broker of its own",
			"function", failure.Owner.Key(), "trigger", failure.Work.Trigger, "error", failure.Error)
	} else if err != nil {
		return fmt.Errorf("failed work cannot be stored: %w", err)
	}
	return nil
}

// giveUp tries to store the work as failed until that succeeds. It tries once even if ctx has
// ended.
func (r *run) giveUp(ctx context.Context) {
	r.enter(GivingUp)
	keep := r.GiveUp
	if keep == nil {
		keep = r.loop.List
	}
	plan, p := r.Plan(), r.progress
	failure := protocol.Failure{
		Owner: plan.Owner, Work: plan.Work, Attempts: p.Attempts, Status: p.Status, Error: p.Error,
	}
	_ = loop.Retry(ctx, maxWait, func() error {
		storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
		err := keep(storing, failure)
		r.blocked(err)
		if err == nil {
			r.enter(Failed)
		}
		return err
	})
}
