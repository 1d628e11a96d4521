package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/semaphore"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	defaultConcurrency = 10

	// Messages that wait for a retry step aside, up to asideBytes in all. Each
	// counts as at least asideLeast, which makes 1,024 at most.
	asideBytes = 64 << 20
	asideLeast = 64 << 10
)

// delivery takes a session's messages to the function, and what comes of them to
// the topics. It retries them itself: Kafka cannot, and NATS would count a
// message that never reached the function as an attempt.
type delivery struct {
	*worker
	spec        v1.MessageQueueTriggerSpec
	broker      broker
	concurrency int
	// room has a place for each message that is held and has not stepped aside.
	// A broker takes one before it hands a message over.
	room, calls, aside *semaphore.Weighted
}

func (w *worker) newDelivery(spec v1.MessageQueueTriggerSpec, b broker) *delivery {
	n := int64(*cmp.Or(spec.Concurrency, new(int32(defaultConcurrency))))
	if w.handle.InPreview {
		// Production reads these topics.
		spec.ResponseTopic, spec.ErrorTopic = "", ""
	}
	return &delivery{
		worker: w, spec: spec, broker: b, concurrency: int(n),
		room: semaphore.NewWeighted(n), calls: semaphore.NewWeighted(n), aside: semaphore.NewWeighted(asideBytes),
	}
}

// deliver reports whether m is done with, and gives up its place in the room.
// It returns false only once ctx has ended.
func (d *delivery) deliver(ctx context.Context, m message) bool {
	held := d.held.With(d.labels())
	held.Inc()
	defer held.Dec()
	place, weight := d.room, int64(1)
	defer func() { place.Release(weight) }()
	stepAside := func() {
		// With a concurrency of 1, order is what was asked for.
		if size := max(int64(len(m.body)), asideLeast); place == d.room && d.concurrency > 1 && d.aside.TryAcquire(size) {
			place.Release(weight)
			place, weight = d.aside, size
		}
	}

	var givingUp bool
	delivery := trigger.Delivery{
		Plan: func() trigger.Plan {
			t, _ := d.handle.Trigger()
			return trigger.Plan{Target: d.handle.Target(), Work: protocol.Work{
				ID: d.id(m), Kind: protocol.QueueKind, Trigger: t.Name, Retries: int(t.Spec.Retries), Request: d.call(m, t.Spec.ContentType),
			}}
		},
		Slots:    d.calls,
		Answered: func(ctx, inFlight context.Context, a trigger.Answer) error { return d.respond(ctx, inFlight, m, a) },
		GiveUp:   func(ctx context.Context, failure protocol.Failure) error { return d.giveUp(ctx, m, failure) },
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
				stepAside()
			case trigger.GivingUp:
				givingUp = true
				stepAside()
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
		return fmt.Errorf("the answer is larger than the response topic's limit of %d MiB", protocol.MaxMessage>>20)
	}
	err := d.publish(ctx, inFlight, d.spec.ResponseTopic, d.response(m, answer))
	if errors.Is(err, errTooLarge) {
		return fmt.Errorf("the response topic refused the answer: %w", err)
	}
	return err
}

// giveUp puts m into the error topic. If there is none, or that has no room for the body, m is listed as failed work.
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
					"trigger", d.handle.Key, "message", m.position, "attempts", failure.Attempts, "error", failure.Error)
				return nil
			}
		}
	}
	return wrap("messages wait", d.loop.List(ctx, failure))
}

// publish tries until the topic has m. Its error is errTooLarge or trigger.ErrStopped.
func (d *delivery) publish(ctx, inFlight context.Context, topic string, m message) error {
	for backoff := (kube.Backoff{}); ; {
		sending, cancel := context.WithTimeout(inFlight, brokerTimeout)
		err := d.broker.publish(sending, topic, m)
		cancel()
		if err == nil || errors.Is(err, errTooLarge) {
			d.note("topic "+topic, nil)
			return err
		}
		d.note("topic "+topic, fmt.Errorf("messages wait for the topic %s: %w", topic, err))
		if !kube.Sleep(ctx, backoff.Next(maxPause)) {
			return trigger.ErrStopped
		}
	}
}

func (d *delivery) count(result string) {
	d.messages.WithLabelValues(d.handle.Key.Namespace, d.handle.Key.Name, result).Inc()
}
