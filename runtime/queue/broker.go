package queue

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// This file has what an adapter for a kind of broker must provide, and picks the adapter.

// broker is one trigger's connection. Each adapter implements it.
type broker interface {
	// consume reads messages until ctx ends, and returns once d is done with them. For each, it
	// takes one of d.slots and calls d.deliver, and acknowledges the message if that returns true.
	consume(ctx context.Context, d *delivery)
	// publish returns once the broker has stored m.
	publish(ctx context.Context, topic string, m message) error
	// check says how many messages are not done with yet, or why none can come just now.
	check(ctx context.Context) (backlog int64, err error)
	close()
}

// unknown is the backlog of a broker that does not tell it.
const unknown = -1

var (
	// errLost is in the error of a check that only a new connection can put right.
	errLost = errors.New("connecting again")
	// errTooLarge is in the error of a message that a topic will never take.
	errTooLarge = errors.New("the message is too large")
)

// subscription is what a trigger reads.
type subscription struct {
	topic, group string
	// latest says that a new group skips the messages that are there already.
	latest bool
	// preview says that reading must take no message away from production.
	preview bool
}

// dial connects to a user's broker through the adapter for its type.
func dial(ctx context.Context, spec *v1.Broker, l login, sub subscription) (broker, error) {
	switch spec.Type {
	case v1.Kafka:
		return dialKafka(spec.Servers, l, sub)
	case v1.RabbitMQ:
		return dialRabbitMQ(ctx, l, sub)
	case v1.Redis:
		return dialRedis(ctx, l, sub, spec.List)
	case v1.NATS:
		return dialNATS(ctx, spec, l, sub)
	}
	return nil, fmt.Errorf("this gitfn has no adapter for the broker type %q", spec.Type)
}

// connect dials a server, with TLS if the login has it. It is for client libraries that do no
// TLS once they are given a dialer.
func (l login) connect(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	conn, err := l.dialer.DialContext(ctx, network, address)
	if err != nil || l.tls == nil {
		return conn, err
	}
	config := l.tls.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address) // It has just been dialled.
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// takeSlots waits for one of d's slots, and takes more of them, up to most, if they are free.
// It returns how many it took, which is 0 only once ctx has ended.
func (d *delivery) takeSlots(ctx context.Context, most int) (taken int) {
	if d.slots.Acquire(ctx, 1) != nil {
		return 0
	}
	for taken = 1; taken < most && d.slots.TryAcquire(1); {
		taken++
	}
	return taken
}

// wrap says in err what was being done. It returns nil for nil.
func wrap(doing string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
