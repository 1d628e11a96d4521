package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/semaphore"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	defaultConcurrency = 10

	// A message that waits for a retry gives up its slot, so that others can pass it, as long as
	// all such messages stay within maxRetryingBytes. Each counts as at least minRetryingSize,
	// which allows 1,024 of them.
	maxRetryingBytes = 64 << 20
	minRetryingSize  = 64 << 10
)

// delivery takes a session's messages to the function, and what comes of them to
// the topics. It retries them itself: Kafka cannot, and NATS would count a
// message that never reached the function as an attempt.
type delivery struct {
	*worker
	spec        v1.MessageQueueTriggerSpec
	broker      broker
	concurrency int
	// slots bounds the messages that are held, but for those in retrying. An adapter must take
	// a slot for each message before it calls deliver.
	slots *semaphore.Weighted
	// calls bounds the calls in flight, and retrying the bytes that wait for a retry.
	calls, retrying *semaphore.Weighted
}

func (w *worker) newDelivery(spec v1.MessageQueueTriggerSpec, b broker) *delivery {
	n := int64(*cmp.Or(spec.Concurrency, new(int32(defaultConcurrency))))
	if w.handle.InPreview {
		// Production reads these topics.
		spec.ResponseTopic, spec.ErrorTopic = "", ""
	}
	return &delivery{
		worker: w, spec: spec, broker: b, concurrency: int(n),
		slots: semaphore.NewWeighted(n), calls: semaphore.NewWeighted(n),
		retrying: semaphore.NewWeighted(maxRetryingBytes),
	}
}

// deliver returns true once m has succeeded or is stored as failed, and so may be acknowledged.
// It returns false only if ctx ends first. Either way it releases m's slot.
func (d *delivery) deliver(ctx context.Context, m message) bool {
	held := d.held.With(d.labels())
	held.Inc()
	defer held.Dec()
	holder, weight := d.slots, int64(1)
	defer func() { holder.Release(weight) }()
	releaseSlot := func() {
		// A concurrency of 1 promises order, so no message may pass this one.
		size := max(int64(len(m.body)), minRetryingSize)
		if holder == d.slots && d.concurrency > 1 && d.retrying.TryAcquire(size) {
			holder.Release(weight)
			holder, weight = d.retrying, size
		}
	}

	var givingUp bool
	delivery := trigger.Delivery{
		Plan: func() trigger.Plan {
			t, _ := d.handle.Trigger()
			return trigger.Plan{Target: d.handle.Target(), Work: protocol.Work{
				ID: d.id(m), Kind: protocol.QueueKind, Trigger: t.Name,
				Retries: int(t.Spec.Retries), Request: d.call(m, t.Spec.ContentType),
			}}
		},
		Slots: d.calls,
		Answered: func(ctx, inFlight context.Context, a trigger.Answer) error {
			return d.respond(ctx, inFlight, m, a)
		},
		GiveUp: func(ctx context.Context, failure protocol.Failure) error {
			return d.giveUp(ctx, m, failure)
		},
		Blocked: func(err error) {
			if givingUp {
				d.note(keeping, err)
			} else {
				d.note(calling, wrap("messages wait", err))
			}
		},
		Changed: func(p trigger.Progress) {
			switch p.Phase {
			case trigger.Waiting:
				d.retries.With(d.labels()).Inc()
				releaseSlot()
			case trigger.GivingUp:
				givingUp = true
				releaseSlot()
			case trigger.Succeeded:
				d.count("Succeeded")
			case trigger.Failed:
				d.count("Failed")
			}
		},
	}
	if d.spec.ResponseTopic != "" {
		delivery.Keep = protocol.MaxMessage + 1
	}
	return d.loop.Deliver(ctx, delivery).Ended()
}

// respond puts an answer on the response topic. One that can never go there fails its attempt.
func (d *delivery) respond(ctx, inFlight context.Context, m message, answer trigger.Answer) error {
	if d.spec.ResponseTopic == "" || answer.Status == http.StatusNoContent {
		return nil
	}
	if len(answer.Body) > protocol.MaxMessage {
		return fmt.Errorf("the answer is larger than the response topic's limit of %d MiB",
			protocol.MaxMessage>>20)
	}
	err := d.publish(ctx, inFlight, d.spec.ResponseTopic, d.response(m, answer))
	if errors.Is(err, errTooLarge) {
		return fmt.Errorf("the response topic refused the answer: %w", err)
	}
	return err
}

// giveUp puts m into the error topic. If there is none, or the body is too large for it, m is
// listed as failed work.
func (d *delivery) giveUp(ctx context.Context, m message, failure protocol.Failure) error {
	if topic := d.spec.ErrorTopic; topic != "" {
		for _, letter := range d.deadLetters(m, failure) {
			err := d.broker.publish(ctx, topic, letter)
			if errors.Is(err, errTooLarge) {
				continue
			} else if err != nil {
				return fmt.Errorf("messages wait for the topic %s: %w", topic, err)
			}
			if len(letter.body) == len(m.body) {
				d.log.Warn("a message failed, and is in the error topic",
					"trigger", d.handle.Key, "message", m.position,
					"attempts", failure.Attempts, "error", failure.Error)
				return nil
			}
		}
	}
	// Even an installation with no list of failed work loses no message, since its broker keeps it.
	return wrap("messages wait, since failed work cannot be stored", d.loop.Fail(ctx, failure))
}

// publish tries until the topic has m. Its error is errTooLarge or trigger.ErrStopped.
func (d *delivery) publish(ctx, inFlight context.Context, topic string, m message) error {
	var err error
	stopped := loop.Retry(ctx, maxPause, func() error {
		sending, cancel := context.WithTimeout(inFlight, brokerTimeout)
		defer cancel()
		if err = d.broker.publish(sending, topic, m); err == nil || errors.Is(err, errTooLarge) {
			d.note("topic "+topic, nil)
			return nil
		}
		d.note("topic "+topic, fmt.Errorf("messages wait for the topic %s: %w", topic, err))
		return err
	})
	if stopped != nil {
		return trigger.ErrStopped
	}
	return err
}

func (d *delivery) count(result string) {
	d.messages.WithLabelValues(d.handle.Key.Namespace, d.handle.Key.Name, result).Inc()
}
