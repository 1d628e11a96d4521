// Package brokers runs message brokers for tests: the real servers of NATS, RabbitMQ and Redis,
// and for Kafka franz-go's kfake, which speaks the protocol within the test's process.
package brokers

import (
	"net"
	"testing"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
)

// Message is one of a topic.
type Message struct {
	Body   string
	Header map[string][]string
}

// Broker is a running broker. A method that fails ends the test.
type Broker interface {
	// Spec returns the way to it, without credentials.
	Spec() *v1.Broker
	// Create makes topics.
	Create(topics ...string)
	// Send returns once the messages are stored.
	Send(topic string, messages ...Message)
	// Read returns all that a topic has.
	Read(topic string) []Message
	// Stop and Start keep its address and its data.
	Stop()
	Start()
}

func freeAddress(t testing.TB) string { return net.JoinHostPort(need.Host(), need.Port(t)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
