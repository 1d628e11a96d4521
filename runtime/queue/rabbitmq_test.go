package queue

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/brokers"
	"gitfn.dev/gitfn/test/support/need"
)

// A server takes seconds to start, so these share one, and each begins with an empty queue "in".
func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	ca, cert, key := signedCertificate("bob")
	dir, secure := t.TempDir(), net.JoinHostPort(need.Host(), need.Port(t))
	definitions := fmt.Sprintf(`{"vhosts": [{"name": "/"}, {"name": "shop"}],
		"users": [{"name": "guest", "password": "guest", "tags": ""}, {"name": "ada", "password": "o/n@e", "tags": ""},
			{"name": "bob", "password": "unused", "tags": ""}],
		"queues": [{"name": "in", "vhost": "shop", "durable": true, "auto_delete": false, "arguments": {}}],
		"permissions": [{"user": "guest", "vhost": "/", %[1]s}, {"user": "ada", "vhost": "/", %[1]s},
			{"user": "ada", "vhost": "shop", %[1]s}, {"user": "bob", "vhost": "/", %[1]s}]}`, `"configure": ".*", "write": ".*", "read": ".*"`)
	for name, content := range map[string]string{"ca": ca, "cert": cert, "key": key, "definitions.json": definitions} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b := brokers.StartRabbitMQ(t, fmt.Sprintf(`
load_definitions = %[1]s/definitions.json
max_message_size = 100000
listeners.ssl.default = %[2]s
ssl_options.certfile = %[1]s/cert
ssl_options.keyfile = %[1]s/key
ssl_options.cacertfile = %[1]s/ca
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
ssl_cert_login_from = common_name
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL`, dir, secure))

	run := func(name string, test func(*rig)) {
		t.Run(name, func(t *testing.T) {
			for _, queue := range []string{"in", "out", "failed"} {
				got(b.Channel().QueueDelete(queue, false, false, false))
			}
			b.Arguments = nil
			b.Create("in")
			test(newRig(t))
		})
	}
	run("logins rotate", func(w *rig) {
		plain := b.Spec().Servers[0]
		w.push(spec{Broker: &v1.Broker{Type: v1.RabbitMQ, SecretRef: &v1.SecretReference{Name: "login"}}})
		w.start()
		w.wantOut("has no url", map[string]string{"username": "ada", "password": "hunter2"})
		w.wantOut("username or password not allowed", map[string]string{"host": "amqp://ada:hunter2@" + plain})
		w.wantIn(b, map[string]string{"host": "amqp://ada:o%2Fn%40e@" + plain + "/"})
		w.wantOut("not the address of one RabbitMQ server", map[string]string{"url": "amqps://ada:hunter2@" + secure + "?cacertfile=" + dir + "/ca"})
		w.wantOut("unknown authority", map[string]string{"url": "amqps://ada:hunter2@" + secure})
		w.wantIn(b, map[string]string{"url": "amqps://" + secure, "username": "ada", "password": "o/n@e", "ca": ca})
		w.wantOut("access to vhost 'shop' refused", map[string]string{"url": "amqp://" + plain + "/shop"})
		w.wantIn(b, map[string]string{"url": secure, "ca.crt": ca, "tls.crt": cert, "tls.key": key})
	})
	run("a virtual host on the second server", func(w *rig) {
		address := "amqp://" + b.Spec().Servers[0] + "/shop"
		w.setSecret(map[string]string{"username": "ada", "password": "o/n@e"})
		servers := []string{"amqp://" + net.JoinHostPort(need.Host(), need.Port(w)) + "/shop", address}
		w.push(spec{Broker: &v1.Broker{Type: v1.RabbitMQ, Servers: servers, SecretRef: &v1.SecretReference{Name: "login"}}})
		w.start()
		conn := got(amqp.Dial(strings.Replace(address, "//", "//ada:o%2Fn%40e@", 1)))
		defer conn.Close()
		w.must(got(conn.Channel()).Publish("", "in", false, false, amqp.Publishing{Body: []byte("shop")}))
		w.await("shop", 1)
	})
	run("properties pass, and headers give no orders", func(w *rig) {
		b.Create("out", "failed")
		w.answer(func(rw http.ResponseWriter, c call) {
			if c.header.Get("X-Gitfn-Key") == "bad" {
				rw.WriteHeader(http.StatusBadRequest)
			}
			rw.Header().Set("Content-Type", "text/csv")
		})
		channel := b.Channel()
		for _, key := range []string{"bad", "good"} {
			w.must(channel.Publish("", "in", false, false, amqp.Publishing{
				Body: []byte(key), CorrelationId: key, MessageId: "7", ContentType: "text/plain", ContentEncoding: "UTF-8",
				Headers: amqp.Table{"Count": int32(3), "CC": []any{"in"}},
			}))
		}
		w.push(spec{Broker: b.Spec(), ResponseTopic: "out", ErrorTopic: "failed"})
		stop := w.start()
		take := func(queue string) (d amqp.Delivery) {
			w.until(queue+" has a message", func() bool { d, _, _ = channel.Get(queue, true); return d.DeliveryTag != 0 })
			return d
		}
		if d := take("out"); d.CorrelationId != "good" || d.ContentType != "text/csv" || d.DeliveryMode != amqp.Persistent {
			w.Errorf("the response is %+v", d)
		}
		if d := take("failed"); fmt.Sprint(d.CorrelationId, " ", d.MessageId, " ", d.ContentEncoding, " ", d.Headers["CC"]) != "bad 7 UTF-8 <nil>" {
			w.Errorf("the dead letter is %+v", d)
		}
		stop()
		h := w.received("good")[0].header
		if fmt.Sprint(h["Content-Type"], h["Content-Encoding"], h["Amqp-Message-Id"], h["Count"]) != "[text/plain] [] [7] [3]" || len(w.received("")) != 2 {
			w.Errorf("the calls were %v", w.received(""))
		}
	})
	run("only a message that is too large is refused", func(w *rig) {
		b.Create("out", "failed")
		w.answer(func(rw http.ResponseWriter, c call) {
			if fmt.Fprint(rw, c.body); strings.HasPrefix(c.body, "long") {
				fmt.Fprint(rw, noise(200_000))
			}
		})
		var messages []brokers.Message
		for i, m := range numbered("short", 100) {
			messages = append(messages, m, brokers.Message{Body: fmt.Sprint("long", i)})
		}
		b.Send("in", messages...)
		w.push(spec{Broker: b.Spec(), ResponseTopic: "out", ErrorTopic: "failed"})
		w.start()
		w.wantBodies(b, "out", numbered("short", 100)...)
		w.wantBodies(b, "failed", numbered("long", 100)...)

		writer := got(dial(w.Context(), b.Spec(), got(readLogin(b.Spec(), nil)), subscription{topic: "in"}))
		defer writer.close()
		if err := writer.publish(w.Context(), "failed", message{header: map[string][]string{"Huge": {noise(200_000)}}}); !errors.Is(err, errTooLarge) {
			w.Errorf("headers beyond a frame: %v", err)
		}
	})
	run("a full queue holds messages up", func(w *rig) {
		b.Arguments = amqp.Table{"x-max-length": int32(1), "x-overflow": "reject-publish"}
		b.Create("full")
		b.Send("in", numbered("m", 2)...)
		w.answer(echoOrFail)
		w.push(spec{Broker: b.Spec(), ResponseTopic: "full"})
		w.start()
		w.awaitProblem("the queue may be full")
		w.wantBodies(b, "full", numbered("m", 2)...)
	})
	run("retries on a quorum queue hold nothing up", func(w *rig) {
		got(b.Channel().QueueDelete("in", false, false, false))
		w.answer(echoOrFail)
		w.push(spec{Broker: b.Spec(), Retries: 100, Concurrency: new(int32(2))})
		w.start()
		w.awaitProblem("RabbitMQ has no queue in")
		b.Arguments = amqp.Table{"x-queue-type": "quorum"}
		b.Create("in")
		b.Send("in", append(numbered("bad", 9), numbered("good", 50)...)...)
		w.await("good", 50)
		w.answer(nil)
		w.awaitBacklog(0)
		b.Send("in", numbered("later", 5)...)
		w.await("later", 5)
		w.until("the added consumers have gone", func() bool {
			b.Send("in", brokers.Message{Body: "probe"})
			return got(b.Channel().QueueDeclarePassive("in", false, false, false, false, nil)).Consumers <= 3
		})
	})
	run("a deleted queue is read again once it is back", func(w *rig) {
		w.push(spec{Broker: b.Spec()})
		w.start()
		b.Send("in", numbered("before", 1)...)
		w.await("before", 1)
		got(b.Channel().QueueDelete("in", false, false, false))
		b.Create("in")
		b.Send("in", numbered("after", 1)...)
		w.await("after", 1)
	})
	run("a preview takes nothing", func(w *rig) { w.wantPreviewTakesNothing(b) })
}

// wantPreviewTakesNothing checks a broker that gives each message to one reader.
func (w *rig) wantPreviewTakesNothing(b brokers.Broker) {
	w.push(spec{Broker: b.Spec()}, "branch")
	w.start()
	w.start()
	b.Send("in", numbered("m", 100)...)
	for _, c := range w.await("m", 100) {
		if channel := c.header.Get(protocol.ChannelHeader); channel != "main" {
			w.Fatalf("%s has taken %s", channel, c.body)
		}
	}
}

func TestRabbitMQMessagesAreTheSameOnlyByID(t *testing.T) {
	position := func(id, body string) string {
		return readRabbitMessage("in", amqp.Delivery{MessageId: id, Body: []byte(body)}).position
	}
	first, anonymous := position("1", "a"), position("", "a")
	if first != position("1", "a") || first == position("2", "a") || first == position("1", "b") || anonymous == position("", "a") {
		t.Error("a repeat is not known as one, or two messages count as one")
	}
}
