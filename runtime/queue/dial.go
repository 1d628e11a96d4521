package queue

import (
	"context"
	"crypto/tls"
	"net"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// dial connects to a user's broker through the adapter for its type.
func dial(ctx context.Context, spec *v1.Broker, l login, sub subscription) (broker, error) {
	switch spec.Type {
	case v1.Kafka:
		return dialKafka(spec.Servers, l, sub)
	case v1.RabbitMQ:
		return dialRabbitMQ(ctx, l, sub)
	case v1.Redis:
		return dialRedis(ctx, l, sub, spec.List)
	default:
		return dialNATS(ctx, spec, l, sub)
	}
}

// connect is for the clients that leave TLS to a dialer of one's own.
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

// takeFreePlaces takes up to most places in d's room without waiting, and returns how many it got.
func takeFreePlaces(d *delivery, most int) (places int) {
	for places < most && d.room.TryAcquire(1) {
		places++
	}
	return places
}
