package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// rabbitChannels is how many messages one trigger can be writing at once.
const rabbitChannels = 32

// rabbitWriter writes to response and error queues. It has its own connection: RabbitMQ stops
// reading from a publisher when memory or disk is short, and acknowledgements must still get
// through.
type rabbitWriter struct {
	dial func(context.Context) (*amqp.Connection, error)
	// idle holds the channels that are not in use. Each carries one message at a time,
	// because a refusal closes the channel and does not say which message it is about.
	idle chan *rabbitChannel

	mu   sync.Mutex
	conn *amqp.Connection
	// blocked is the last word from RabbitMQ on whether it takes messages over conn.
	blocked *atomic.Pointer[amqp.Blocking]
}

// rabbitChannel is opened when it is first used, and again after it has closed.
type rabbitChannel struct {
	*amqp.Channel
	returned chan amqp.Return
	closed   chan *amqp.Error
}

func newRabbitWriter(dial func(context.Context) (*amqp.Connection, error)) *rabbitWriter {
	w := &rabbitWriter{dial: dial, idle: make(chan *rabbitChannel, rabbitChannels)}
	for range rabbitChannels {
		w.idle <- &rabbitChannel{}
	}
	return w
}

func (w *rabbitWriter) connection(ctx context.Context) (*amqp.Connection, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn == nil || w.conn.IsClosed() {
		conn, err := w.dial(ctx)
		if err != nil {
			return nil, err
		}
		blocked, changes := new(atomic.Pointer[amqp.Blocking]), conn.NotifyBlocked(
			make(chan amqp.Blocking, 1))
		w.conn, w.blocked = conn, blocked
		go func() {
			for change := range changes {
				blocked.Store(&change)
			}
		}()
	}
	// Fail while RabbitMQ blocks the connection. A retry would only queue behind the first copy,
	// and both would arrive.
	if state := w.blocked.Load(); state != nil && state.Active {
		return nil, fmt.Errorf("RabbitMQ takes no messages just now: %s", state.Reason)
	}
	return w.conn, nil
}

func (w *rabbitWriter) publish(ctx context.Context, queue string, m message) error {
	conn, err := w.connection(ctx)
	if err != nil {
		return err
	}
	publishing, headerBytes := writeRabbitMessage(m)
	if limit := conn.Config.FrameSize; limit > 0 && headerBytes > limit {
		return fmt.Errorf("%w: its headers exceed RabbitMQ's frame of %d bytes", errTooLarge, limit)
	}
	// The client takes no context, so a write can outlast this call. It keeps its channel until
	// then.
	done := make(chan error, 1)
	select {
	case channel := <-w.idle:
		go func() {
			done <- channel.send(conn, queue, publishing)
			w.idle <- channel
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// send returns once the queue has the message.
func (c *rabbitChannel) send(conn *amqp.Connection, queue string, publishing amqp.Publishing) error {
	if c.Channel == nil || c.IsClosed() {
		opened, err := conn.Channel()
		if err == nil {
			err = opened.Confirm(false)
		}
		if err != nil {
			return err
		}
		c.Channel = opened
		c.returned = opened.NotifyReturn(make(chan amqp.Return, 1))
		c.closed = opened.NotifyClose(make(chan *amqp.Error, 1))
	}
	// Unless it is mandatory, a message for a missing queue is confirmed and dropped.
	const defaultExchange, mandatory = "", true
	confirmation, err := c.PublishWithDeferredConfirm(defaultExchange, queue, mandatory, false, publishing)
	confirmed := err == nil && confirmation.Wait()
	// A return or a close arrives before the confirmation.
	select {
	case _, isReturned := <-c.returned:
		if isReturned {
			return errors.New("RabbitMQ has no such queue; create it")
		}
	default:
	}
	switch {
	case confirmed:
		return nil
	case !c.IsClosed() && err == nil:
		return errors.New("RabbitMQ refused the message; the queue may be full")
	case !c.IsClosed():
		return err
	}
	refusal := <-c.closed
	if refusal == nil {
		return amqp.ErrClosed
	} else if refusal.Code == amqp.PreconditionFailed && strings.Contains(refusal.Reason, "message size") {
		return fmt.Errorf("%w: %w", errTooLarge, refusal)
	}
	return refusal
}

func (w *rabbitWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn != nil {
		closeRabbitMQ(w.conn)
	}
}
