package brokers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// NATS is a nats-server. Each topic has a stream of its name.
type NATS struct {
	// Config is added to the server's, and JetStream to that block of it. Login gets the test in.
	// All three can be changed between starts.
	Config, JetStream string
	Login             []nats.Option
	// JS is the test's connection to the current run.
	JS jetstream.JetStream

	t            testing.TB
	dir, address string
	process      *exec.Cmd
}

// StartNATS starts a server.
func StartNATS(t testing.TB, config string, login ...nats.Option) *NATS {
	t.Helper()
	n := &NATS{Config: config, Login: login, t: t, dir: t.TempDir(), address: freeAddress(t)}
	t.Cleanup(n.Stop)
	n.Start()
	return n
}

// Start implements Broker.
func (n *NATS) Start() {
	n.t.Helper()
	config, log := filepath.Join(n.dir, "config"), filepath.Join(n.dir, "log")
	must(n.t, os.WriteFile(config, fmt.Appendf(nil, "listen: %q\nlog_file: %q\njetstream {store_dir: %q\n%s\n}\n%s\n", n.address, log, n.dir, n.JetStream, n.Config), 0o600))
	process := exec.Command(need.Tool(n.t, "nats-server"), "-c", config)
	process.Stderr = n.t.Output()
	must(n.t, process.Start())
	n.process = process
	var conn *nats.Conn
	var err error
	poll.Until(n.t, "nats-server takes a connection", func() bool {
		conn, err = nats.Connect(n.address, n.Login...)
		return err == nil
	}, func() string {
		output, _ := os.ReadFile(log)
		return fmt.Sprintf("%v\n%s", err, output)
	})
	n.JS, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	must(n.t, err)
}

// Stop implements Broker.
func (n *NATS) Stop() {
	if n.JS != nil {
		n.JS.Conn().Close()
	}
	if n.process != nil {
		_, _ = n.process.Process.Signal(syscall.SIGINT), n.process.Wait()
	}
	n.JS, n.process = nil, nil
}

// Spec implements Broker.
func (n *NATS) Spec() *v1.Broker { return &v1.Broker{Type: v1.NATS, Servers: []string{n.address}} }

// Create implements Broker.
func (n *NATS) Create(topics ...string) {
	n.t.Helper()
	for _, topic := range topics {
		_, err := n.JS.CreateStream(n.t.Context(), jetstream.StreamConfig{Name: topic})
		must(n.t, err)
	}
}

// Send implements Broker.
func (n *NATS) Send(topic string, messages ...Message) {
	n.t.Helper()
	var sent []jetstream.PubAckFuture
	for _, m := range messages {
		future, err := n.JS.PublishMsgAsync(&nats.Msg{Subject: topic, Header: m.Header, Data: []byte(m.Body)}, jetstream.WithStallWait(time.Minute))
		must(n.t, err)
		sent = append(sent, future)
	}
	for _, future := range sent {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			n.t.Fatal(err)
		}
	}
}

// Read implements Broker.
func (n *NATS) Read(topic string) (messages []Message) {
	n.t.Helper()
	stream, err := n.JS.Stream(n.t.Context(), topic)
	must(n.t, err)
	for {
		m, err := stream.GetMsg(n.t.Context(), uint64(len(messages)+1))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return messages
		}
		must(n.t, err)
		messages = append(messages, Message{string(m.Data), m.Header})
	}
}
