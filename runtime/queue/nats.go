package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/net/http/httpguts"

	"gitfn.dev/gitfn/internal/loop"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// ackWait is how soon the messages of a killed replica come again. One that lives keeps
	// extending it.
	ackWait = 10 * time.Second
	// pullTime is how long a request for messages lasts, and so how late a lost one is replaced.
	pullTime = 5 * time.Second
	// previewLife is how long the server keeps a preview's consumer that nobody uses.
	previewLife = 24 * time.Hour

	// codeTooLarge and codeHeadersTooLarge are a stream's refusals.
	codeTooLarge        jetstream.ErrorCode = 10054
	codeHeadersTooLarge jetstream.ErrorCode = 10097
	// These two refuse a consumer that asks for more than its server, account or stream allows.
	codeMaxAckPending     jetstream.ErrorCode = 10121
	codeInactiveThreshold jetstream.ErrorCode = 10153
)

// natsBroker reads through a durable pull consumer.
type natsBroker struct {
	js jetstream.JetStream
	// prefix turns a topic into a subject.
	prefix   string
	consumer jetstream.Consumer
	config   jetstream.ConsumerConfig
}

// dialer lets a shutdown end the search for a server.
type dialer func(network, address string) (net.Conn, error)

func (d dialer) Dial(network, address string) (net.Conn, error) { return d(network, address) }

// natsOptions are those of a connection to an external server, which is sought until ctx ends.
func natsOptions(ctx context.Context, l login) []nats.Option {
	options := []nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(500 * time.Millisecond),
		nats.PingInterval(10 * time.Second), nats.Timeout(maxPause),
		nats.SetCustomDialer(dialer(func(network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, maxPause)
			defer cancel()
			return l.dialer.DialContext(ctx, network, address)
		})),
		nats.SkipHostLookup(), // A grant names the host, so the dialer must see it.
	}
	switch {
	case l.creds != "":
		options = append(options, nats.UserCredentialBytes([]byte(l.creds)))
	case l.username != "":
		options = append(options, nats.UserInfo(l.username, l.password))
	case l.token != "":
		options = append(options, nats.Token(l.token))
	}
	if l.tls != nil {
		options = append(options, nats.Secure(l.tls))
	}
	return options
}

func dialNATS(ctx context.Context, spec *v1.Broker, l login, sub subscription) (broker, error) {
	servers := strings.Join(spec.Servers, ",")
	js, err := connectNATS(servers, natsOptions(ctx, l)...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s: %w", servers, err)
	}
	return subscribeNATS(ctx, &natsBroker{js: js}, spec.Stream, sub, 0)
}

func connectNATS(servers string, options ...nats.Option) (jetstream.JetStream, error) {
	// The default handler prints. What it would print comes back as LastError.
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn, err := nats.Connect(servers, append(options, nats.Name("gitfn"), quiet)...)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// subscribeNATS finds or makes b's consumer. The server deletes a new one once it has been
// unused for life, or never if that is 0.
func subscribeNATS(
	ctx context.Context, b *natsBroker, stream string, sub subscription, life time.Duration,
) (broker, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	if err := b.subscribe(ctx, stream, sub, life); err != nil {
		defer b.close()
		return nil, b.explain(err)
	}
	return b, nil
}

func (b *natsBroker) subscribe(
	ctx context.Context, stream string, sub subscription, life time.Duration,
) (err error) {
	subject := b.prefix + sub.topic
	if stream == "" {
		stream, err = b.js.StreamNameBySubject(ctx, subject)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("no JetStream stream has the topic %s; create one", sub.topic)
		} else if err != nil {
			return fmt.Errorf("find the stream of %s: %w", sub.topic, err)
		}
	}
	if sub.preview {
		life = previewLife
		found, err := b.js.Stream(ctx, stream)
		if err != nil {
			return fmt.Errorf("the stream %s: %w", stream, err)
		} else if found.CachedInfo().Config.Retention == jetstream.WorkQueuePolicy {
			return fmt.Errorf("the stream %s is a work queue, "+
				"so a preview would take production's messages; give previews another topic",
				stream)
		}
	}
	// One that exists is left as it is: an operator may have tuned it.
	if b.consumer, err = b.js.Consumer(ctx, stream, sub.group); errors.Is(err, jetstream.ErrConsumerNotFound) {
		config := jetstream.ConsumerConfig{
			Durable: sub.group, FilterSubject: subject, InactiveThreshold: life,
			// Each replica bounds what it holds.
			AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: 20_000,
		}
		if sub.latest {
			config.DeliverPolicy = jetstream.DeliverNewPolicy
		}
		b.consumer, err = b.createConsumer(ctx, stream, config)
	}
	if errors.Is(err, jetstream.ErrNotPullConsumer) {
		return fmt.Errorf("the consumer %s is a push consumer, which gitfn cannot use; "+
			"delete it, or name another group",
			sub.group)
	} else if err != nil {
		return fmt.Errorf("the consumer %s of the stream %s: %w", sub.group, stream, err)
	}
	b.config = b.consumer.CachedInfo().Config
	filter := cmp.Or(b.config.FilterSubject, strings.Join(b.config.FilterSubjects, " "))
	if filter == "" {
		found, err := b.js.Stream(ctx, stream)
		if err != nil {
			return fmt.Errorf("the stream %s: %w", stream, err)
		} else if filter = strings.Join(found.CachedInfo().Config.Subjects, " "); filter != subject {
			filter = "all of the stream " + stream
		}
	}
	if filter != subject {
		return fmt.Errorf("the consumer %s reads %s, not %s; delete it, or name another group",
			sub.group, filter, sub.topic)
	} else if b.config.AckPolicy != jetstream.AckExplicitPolicy {
		return fmt.Errorf("the consumer %s does not take an acknowledgement for each message, "+
			"so some could be lost; delete it, or name another group",
			sub.group)
	}
	return nil
}

// createConsumer leaves out each setting that is over an operator's limit.
// The server then fills in a value that is within it.
func (b *natsBroker) createConsumer(
	ctx context.Context, stream string, config jetstream.ConsumerConfig,
) (jetstream.Consumer, error) {
	for {
		consumer, err := b.js.CreateConsumer(ctx, stream, config)
		switch refusal, refused := errors.AsType[*jetstream.APIError](err); {
		case refused && refusal.ErrorCode == codeMaxAckPending && config.MaxAckPending != 0:
			config.MaxAckPending = 0
		case refused && refusal.ErrorCode == codeInactiveThreshold && config.InactiveThreshold != 0:
			config.InactiveThreshold = 0
		default:
			return consumer, err
		}
	}
}

// explain adds what a request that the server refused or never got does not say by itself.
func (b *natsBroker) explain(err error) error {
	switch conn := b.js.Conn(); {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("%w; check that JetStream is on", err)
	case errors.Is(err, context.DeadlineExceeded) && errors.Is(conn.LastError(), nats.ErrPermissionViolation):
		return fmt.Errorf("%w, after %w", err, conn.LastError())
	}
	return err
}

func (b *natsBroker) check(ctx context.Context) (int64, error) {
	if conn := b.js.Conn(); conn.IsClosed() {
		return 0, fmt.Errorf("NATS closed the connection (%w); %w",
			cmp.Or(conn.LastError(), nats.ErrConnectionClosed), errLost)
	} else if !conn.IsConnected() {
		return 0, errors.New("the connection to NATS is down")
	}
	info, err := b.consumer.Info(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, fmt.Errorf("%w; %w", err, errLost)
	} else if err != nil {
		return 0, b.explain(err)
	}
	return int64(info.NumPending) + int64(info.NumAckPending), nil
}

func (b *natsBroker) consume(ctx context.Context, d *delivery) {
	var held sync.WaitGroup
	defer held.Wait()
	most := cmp.Or(b.config.MaxRequestBatch, d.concurrency)
	// Ask for no more messages than there are slots, so that other replicas get the rest.
	loop.Repeat(ctx, maxPause, func() error {
		slots := d.takeSlots(ctx, most)
		if slots == 0 {
			return ctx.Err()
		}
		wait := min(pullTime, cmp.Or(b.config.MaxRequestExpires, pullTime))
		pulling, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		batch, err := b.consumer.Fetch(slots, jetstream.FetchContext(pulling))
		if err == nil {
			for msg := range batch.Messages() {
				slots--
				held.Go(func() { b.hold(ctx, d, msg) })
			}
			err = batch.Error()
		}
		d.slots.Release(int64(slots))
		if ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
		d.note(reading, wrap("read from NATS", err))
		return err
	})
}

// hold delivers a message, and meanwhile keeps the server from giving it to another replica. If
// the server misses one of these replies, the message is repeated at worst.
func (b *natsBroker) hold(ctx context.Context, d *delivery, msg jetstream.Msg) {
	m := message{topic: strings.TrimPrefix(msg.Subject(), b.prefix), header: msg.Headers(), body: msg.Data()}
	if meta, err := msg.Metadata(); err == nil {
		m.position, m.stored = natsPosition(meta.Stream, meta.Sequence.Stream), meta.Timestamp
	}
	done := make(chan bool)
	go func() { done <- d.deliver(ctx, m) }()
	for beat := time.Tick(max(b.config.AckWait/4, 10*time.Millisecond)); ; {
		select {
		case <-beat:
			_ = msg.InProgress()
		case finished := <-done:
			if !finished {
				_ = msg.Nak() // At once, for whoever comes next.
				return
			}
			acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPause)
			defer cancel()
			d.note(committing, wrap("acknowledge to NATS", b.explain(msg.DoubleAck(acking))))
			return
		}
	}
}

func natsPosition(stream string, sequence uint64) string { return fmt.Sprint(stream, ":", sequence) }

func (b *natsBroker) encode(topic string, m message) *nats.Msg {
	msg := &nats.Msg{Subject: b.prefix + topic, Header: nats.Header{}, Data: m.body}
	for name, values := range m.header {
		// Leave out what NATS would act on. The server takes Nats- headers as commands, such as
		// to purge other messages. And a client takes a message with Status and no body for one
		// of the server's.
		lower := strings.ToLower(name)
		isControl := strings.HasPrefix(lower, "nats-") || lower == "status" && len(m.body) == 0
		if httpguts.ValidHeaderFieldName(name) && !isControl {
			msg.Header[name] = slices.Clone(values)
		}
	}
	if m.once != "" {
		msg.Header.Set(jetstream.MsgIDHeader, m.once)
	}
	return msg
}

func (b *natsBroker) publish(ctx context.Context, topic string, m message) error {
	_, err := b.js.PublishMsg(ctx, b.encode(topic, m))
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrMaxPayload),
		refused && (refusal.ErrorCode == codeTooLarge || refusal.ErrorCode == codeHeadersTooLarge):
		return fmt.Errorf("%w: %w", errTooLarge, err)
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return fmt.Errorf("no JetStream stream has it; create one (%w)", err)
	}
	return b.explain(err)
}

func (b *natsBroker) close() {
	_ = b.js.Conn().FlushTimeout(time.Second) // For the last Naks.
	b.js.Conn().Close()
}
