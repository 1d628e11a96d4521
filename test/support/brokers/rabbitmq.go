package brokers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
)

// rabbitServer is Debian's script. The one on the PATH changes user, and takes the system's folders.
const rabbitServer = "/usr/lib/rabbitmq/bin/rabbitmq-server"

// RabbitMQ is a rabbitmq-server that lets its guest in. Each topic is a durable queue.
type RabbitMQ struct {
	// Arguments are those of the queues that Create makes.
	Arguments amqp.Table

	t            testing.TB
	dir, address string
	env          []string
	stop         func()
	conn         *amqp.Connection
	// read has the messages that Read has taken out of each queue.
	read map[string][]Message
}

// StartRabbitMQ starts a server with more lines in its configuration. That takes some seconds.
func StartRabbitMQ(t testing.TB, config string) *RabbitMQ {
	t.Helper()
	need.Tool(t, rabbitServer)
	r := &RabbitMQ{t: t, dir: t.TempDir(), address: freeAddress(t), read: map[string][]Message{}}
	in := func(name string) string { return filepath.Join(r.dir, name) }
	config = fmt.Sprintf("listeners.tcp.default = %s\nloopback_users = none\nlog.console = true\nlog.file = false\n%s\n", r.address, config)
	must(t, os.WriteFile(in("rabbitmq.conf"), []byte(config), 0o600))
	must(t, os.WriteFile(in("plugins"), []byte("[rabbitmq_auth_mechanism_ssl]."), 0o600))
	mapperPort := need.Port(t)
	r.env = append(os.Environ(),
		"HOME="+r.dir, "RABBITMQ_CONFIG_FILE="+in("rabbitmq.conf"), "RABBITMQ_CONF_ENV_FILE="+in("none"), "RABBITMQ_ADVANCED_CONFIG_FILE="+in("none.config"),
		"RABBITMQ_MNESIA_BASE="+in("data"), "RABBITMQ_LOG_BASE="+in("log"), "RABBITMQ_ENABLED_PLUGINS_FILE="+in("plugins"),
		"RABBITMQ_NODENAME=rabbit@localhost", "RABBITMQ_DIST_PORT="+need.Port(t), "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT="+mapperPort,
		// One scheduler that does not spin leaves the processors to the tests.
		"RABBITMQ_SERVER_ERL_ARGS=+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}",
	)
	// Erlang would otherwise start its port mapper as a daemon, which outlives the test.
	mapper := exec.Command(need.Tool(t, "epmd"))
	mapper.Env = r.env
	startServer(t, mapper, r.dir, func() bool {
		conn, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", mapperPort))
		return err == nil && conn.Close() == nil
	})
	r.Start()
	return r
}

// Start implements Broker.
func (r *RabbitMQ) Start() {
	r.t.Helper()
	cmd := exec.Command(rabbitServer)
	cmd.Env = r.env
	r.stop = startServer(r.t, cmd, r.dir, func() bool {
		var err error
		r.conn, err = amqp.Dial("amqp://" + r.address)
		return err == nil
	})
}

// Stop implements Broker.
func (r *RabbitMQ) Stop() { r.stop() }

// Spec implements Broker.
func (r *RabbitMQ) Spec() *v1.Broker {
	return &v1.Broker{Type: v1.RabbitMQ, Servers: []string{r.address}}
}

// Channel opens one for the test.
func (r *RabbitMQ) Channel() *amqp.Channel {
	r.t.Helper()
	channel, err := r.conn.Channel()
	must(r.t, err)
	must(r.t, channel.Confirm(false))
	return channel
}

// Create implements Broker.
func (r *RabbitMQ) Create(topics ...string) {
	r.t.Helper()
	channel := r.Channel()
	defer channel.Close()
	for _, topic := range topics {
		_, err := channel.QueueDeclare(topic, true, false, false, false, r.Arguments)
		must(r.t, err)
	}
}

// Send implements Broker.
func (r *RabbitMQ) Send(topic string, messages ...Message) {
	r.t.Helper()
	channel := r.Channel()
	defer channel.Close()
	var sent []*amqp.DeferredConfirmation
	for _, m := range messages {
		publishing := amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{}, Body: []byte(m.Body)}
		for name, values := range m.Header {
			publishing.Headers[name] = values[0]
		}
		confirmation, err := channel.PublishWithDeferredConfirm("", topic, false, false, publishing)
		must(r.t, err)
		sent = append(sent, confirmation)
	}
	for _, confirmation := range sent {
		if !confirmation.Wait() {
			r.t.Fatal("RabbitMQ refused a message")
		}
	}
}

// Read implements Broker. It empties the queue, and remembers what that had.
func (r *RabbitMQ) Read(topic string) []Message {
	r.t.Helper()
	channel := r.Channel()
	defer channel.Close()
	for {
		delivery, found, err := channel.Get(topic, true)
		if must(r.t, err); !found {
			return r.read[topic]
		}
		m := Message{string(delivery.Body), map[string][]string{}}
		for name, value := range delivery.Headers {
			m.Header[name] = []string{fmt.Sprint(value)}
		}
		r.read[topic] = append(r.read[topic], m)
	}
}
