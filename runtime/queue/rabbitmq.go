package queue

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"gitfn.dev/gitfn/specs"
)

var errRabbitPreview = errors.New("RabbitMQ gives each message to one reader, " +
	"so a preview would take production's messages; it reads none")

// rabbitBroker reads one queue. RabbitMQ takes back what is not acknowledged when a connection
// ends, so the adapter never reconnects: it reports errLost, and the worker starts a new session.
type rabbitBroker struct {
	*rabbitWriter
	queue   string
	conn    *amqp.Connection
	channel *amqp.Channel
	// unacknowledged counts the messages that RabbitMQ has sent here.
	unacknowledged atomic.Int64
	// lost holds the reason once no more messages can come.
	lost atomic.Pointer[error]
}

func dialRabbitMQ(ctx context.Context, l login, sub subscription) (broker, error) {
	if sub.preview {
		return nil, errRabbitPreview
	}
	dial := func(ctx context.Context) (conn *amqp.Connection, err error) {
		for _, server := range l.servers {
			if conn, err = connectRabbitMQ(ctx, server, l); err == nil {
				return conn, nil
			}
			err = fmt.Errorf("cannot connect to RabbitMQ at %s: %w", server.HostPort, err)
		}
		return nil, err
	}
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	b := &rabbitBroker{rabbitWriter: newRabbitWriter(dial), queue: sub.topic, conn: conn}
	if _, err = b.check(ctx); err == nil {
		b.channel, err = conn.Channel()
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func connectRabbitMQ(ctx context.Context, server specs.BrokerAddress, l login) (*amqp.Connection, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	// The client takes no context, so the socket is closed under a handshake that lasts too long.
	connected := func() bool { return true }
	defer func() { connected() }()
	config := amqp.Config{
		Vhost: server.Path, TLSClientConfig: l.tls.Clone(), Properties: amqp.NewConnectionProperties(),
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := l.dialer.DialContext(ctx, network, address)
			if err == nil {
				connected = context.AfterFunc(ctx, func() { socket.Close() })
			}
			return socket, err
		},
	}
	config.Properties.SetClientConnectionName("gitfn")
	// With neither, the client logs in as RabbitMQ's guest.
	if l.username != "" {
		config.SASL = []amqp.Authentication{&amqp.PlainAuth{Username: l.username, Password: l.password}}
	} else if l.tls != nil && len(l.tls.Certificates) > 0 {
		config.SASL = []amqp.Authentication{&amqp.ExternalAuth{}}
	}
	// The user's own URL is never passed on, because its query could name files of this machine.
	address := url.URL{Scheme: "amqp", Host: server.HostPort}
	if l.tls != nil {
		address.Scheme = "amqps"
	}
	return amqp.DialConfig(address.String(), config)
}

// check leaves out the messages that other replicas hold, which AMQP does not count.
func (b *rabbitBroker) check(context.Context) (int64, error) {
	if reason := b.lost.Load(); reason != nil {
		return 0, fmt.Errorf("%w; %w", *reason, errLost)
	}
	// A refusal closes the channel that it comes on, so this needs its own.
	channel, err := b.conn.Channel()
	if err != nil {
		return 0, fmt.Errorf("the connection to RabbitMQ is down (%w); %w", err, errLost)
	}
	defer channel.Close()
	found, err := channel.QueueDeclarePassive(b.queue, false, false, false, false, nil)
	if refusal, refused := errors.AsType[*amqp.Error](err); refused && refusal.Code == amqp.NotFound {
		return 0, fmt.Errorf("RabbitMQ has no queue %s; create it", b.queue)
	} else if err != nil {
		return 0, wrap("the queue "+b.queue, err)
	}
	return int64(found.Messages) + b.unacknowledged.Load(), nil
}

// rabbitReader turns the consumers of one channel into one list of messages.
//
// RabbitMQ sends a consumer a fixed number of unacknowledged messages, its prefetch. Those that
// wait for a retry would use that up and stop the rest, so the reader adds consumers meanwhile.
type rabbitReader struct {
	*rabbitBroker
	prefetch int
	arrived  chan amqp.Delivery
	// taken counts the messages that next has returned, and that are not acknowledged yet.
	taken atomic.Int64
	// cancels has a function for each consumer, which ends it.
	cancels []func()
	started int
}

func (b *rabbitBroker) consume(ctx context.Context, d *delivery) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	closed := b.channel.NotifyClose(make(chan *amqp.Error, 1))
	cancelled := b.channel.NotifyCancel(make(chan string, 1))
	lose := func(err error) {
		b.lost.CompareAndSwap(nil, &err)
		stop()
	}
	go func() {
		for range cancelled {
			lose(fmt.Errorf(
				"RabbitMQ has stopped sending from the queue %s, which may have been deleted",
				b.queue))
		}
	}()
	go func() {
		for err := range closed {
			lose(fmt.Errorf("RabbitMQ closed the connection (%w)", err))
		}
	}()

	var held sync.WaitGroup
	defer held.Wait()
	r := &rabbitReader{
		rabbitBroker: b, prefetch: d.concurrency,
		arrived: make(chan amqp.Delivery, 2*d.concurrency),
	}
	err := b.channel.Qos(r.prefetch, 0, false)
	for err == nil && d.slots.Acquire(ctx, 1) == nil {
		var next amqp.Delivery
		if next, err = r.next(ctx); err != nil {
			break
		}
		held.Go(func() {
			// A message that is not acknowledged goes back to its place when the connection closes.
			if d.deliver(ctx, readRabbitMessage(b.queue, next)) {
				d.note(committing, wrap("acknowledge to RabbitMQ", next.Ack(false)))
				b.unacknowledged.Add(-1)
				r.taken.Add(-1)
			}
		})
	}
	if ctx.Err() == nil {
		lose(fmt.Errorf("read from RabbitMQ: %w", err))
	}
}

// next waits for a message. Its caller holds a slot for it.
func (r *rabbitReader) next(ctx context.Context) (amqp.Delivery, error) {
	if err := r.fit(ctx); err != nil {
		return amqp.Delivery{}, err
	}
	select {
	case next := <-r.arrived:
		r.taken.Add(1)
		return next, ctx.Err()
	case <-ctx.Done():
		return amqp.Delivery{}, ctx.Err()
	}
}

// fit adds or cancels consumers, so that their prefetch allows one more message than is held.
func (r *rabbitReader) fit(ctx context.Context) error {
	needed := int(r.taken.Load())/r.prefetch + 1
	if r.prefetch == 1 {
		needed = 1 // A concurrency of 1 promises order.
	}
	// One spare stays, so that consumers do not come and go with every message.
	for ; len(r.cancels) > needed+1; r.cancels = r.cancels[:len(r.cancels)-1] {
		r.cancels[len(r.cancels)-1]()
	}
	if len(r.cancels) >= needed {
		return nil
	}
	r.started++
	tag := "gitfn-" + strconv.Itoa(r.started)
	deliveries, err := r.channel.Consume(r.queue, tag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	// It fails only on a closed channel.
	r.cancels = append(r.cancels, func() { _ = r.channel.Cancel(tag, false) })
	go func() {
		for delivery := range deliveries {
			r.unacknowledged.Add(1)
			select {
			case r.arrived <- delivery:
			case <-ctx.Done():
			}
		}
	}()
	return nil
}

func (b *rabbitBroker) close() {
	b.rabbitWriter.close()
	closeRabbitMQ(b.conn)
}

// closeRabbitMQ waits a moment for the server to confirm, and so to have the last acknowledgements.
func closeRabbitMQ(conn *amqp.Connection) { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }
