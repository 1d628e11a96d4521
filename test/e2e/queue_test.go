package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/brokers"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

func publishTo(t *testing.T, site *harness.Site, topic, body string, flags ...string) harness.Result {
	t.Helper()
	cmd := site.Command(append([]string{"publish", topic}, flags...)...)
	cmd.Stdin = strings.NewReader(body)
	return harness.Run(t, cmd)
}

func brokerField(t *testing.T, broker brokers.Broker) string {
	encoded, err := json.Marshal(broker.Spec())
	must(t)(nil, err)
	return "broker: " + string(encoded)
}

func TestQueueExampleOnGitfnsOwnBroker(t *testing.T) {
	repo := newRepo(t, "node")
	writeApp(repo, "binary", "0", "other")
	site, onUp := deployAnywhere(t, repo)
	onUp(func(up *harness.Up) {
		if _, err := os.Stat(filepath.Join(up.Data, "queue")); err == nil {
			t.Error("the broker has started, though nothing needs it")
		}
	})
	publishTo(t, site, "orders.new", `{"item": "soup", "count": 1}`, "-H", "Trace: 7").Want(t, 0)
	publishTo(t, site, "orders.new", `{"item": "tea", "count": 2}`).Want(t, 0)
	onUp(killAndStart)
	repo.CopyFrom(harness.Path("examples", "queue"))
	site.Wait(repo.CommitAndPush("Price the orders"))
	site.AwaitOutput([]string{"messages", "orders.priced"}, `{"item":"tea","count":2,"total":700}`)
	site.AwaitOutput([]string{"messages", "orders.failed"}, `{"item": "soup", "count": 1}`, "Gitfn-Error: status 422: we sell no soup", "Gitfn-Attempts: 2", "Trace: 7")
	poll.Until(t, "the metrics count both", func() bool {
		return site.Metric("gitfn_queue_messages_total") == 2 && site.Metric("gitfn_queue_messages_total", `result="Failed"`) == 1 &&
			site.Metric("gitfn_queue_retries_total") == 1 && site.Metric("gitfn_queue_messages_held") == 0
	})

	// The position is kept, and the largest message fits the error topic too.
	onUp(func(up *harness.Up) {
		up.Stop()
		up.Start()
	})
	largest := strings.Repeat("x", 1<<20)
	publishTo(t, site, "orders.new", largest).Want(t, 0)
	site.AwaitOutput([]string{"messages", "orders.failed"}, largest)
	onUp(func(up *harness.Up) {
		if n := up.Metric("gitfn_queue_messages_total", `result="Succeeded"`); n != 0 {
			t.Errorf("%v orders were priced again", n)
		}
	})
	if n := strings.Count(site.Run("messages", "orders.*", "-o", "json").Want(t, 0), "\n"); n != 6 {
		t.Errorf("the three topics have %d messages, want 6", n)
	}

	publishTo(t, site, "orders.new", largest+"x").Want(t, 1, "limit of 1 MiB")
	publishTo(t, site, "orders.*", "").Want(t, 2, "wildcard")
	publishTo(t, site, "orders.new", "", "-H", "X-Gitfn-Caller: a/b").Want(t, 2, "could never reach a function")
	publishTo(t, site, "a/b?c", "\x1b[2J").Want(t, 0)
	site.Run("messages", "a/b?c").Want(t, 0, `"\x1b[2J"`)
}

func TestQueueTriggersOnEitherBackend(t *testing.T) {
	repo := newRepo(t, "binary")
	nats, kafka, rabbit, redis := brokers.StartNATS(t, ""), brokers.StartKafka(t, nil), brokers.StartRabbitMQ(t, ""), brokers.StartRedis(t)
	trigger := func(name string, more ...string) string {
		return harness.Object("MessageQueueTrigger", name, append(more, "functionRef: {name: echo}", "topic: in", "responseTopic: out")...)
	}
	repo.Write("echo.sh", `printf '%s from %s' "$(cat)" "$HTTP_X_FISSION_MQTRIGGER_TOPIC"`)
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("echo", "binary", "echo.sh")+
		trigger("nats", brokerField(t, nats))+trigger("kafka", brokerField(t, kafka))+
		trigger("rabbitmq", brokerField(t, rabbit))+trigger("redis", brokerField(t, redis))+trigger("embedded"))
	kafka.Create("in", "out")
	rabbit.Create("in", "out")
	site := harness.Deploy(t, repo)
	site.AwaitOutput([]string{"status"}, "no JetStream stream has the topic in")
	nats.Create("in", "out")
	for _, broker := range []brokers.Broker{nats, kafka, rabbit, redis} {
		broker.Send("in", brokers.Message{Body: "hello", Header: map[string][]string{"x-fission-mqtrigger-topic": {"forged"}, "X-Gitfn-Caller": {"a/b"}}})
		poll.Until(t, "the answer is in its topic", func() bool { return len(broker.Read("out")) > 0 })
		if got := broker.Read("out")[0].Body; got != "hello from in" {
			t.Errorf("the answer is %q", got)
		}
	}
	publishTo(t, site, "in", "hello").Want(t, 0)
	site.AwaitOutput([]string{"messages", "out"}, "hello from in")
}

func TestTenThousandMessagesOutliveKillsARestartAndAPush(t *testing.T) {
	harness.NotOnCluster(t)
	repo, dir := newRepo(t, "node"), t.TempDir()
	list := brokers.StartRedis(t)
	list.List = true
	all := map[string]brokers.Broker{
		"nats": brokers.StartNATS(t, ""), "kafka": brokers.StartKafka(t, nil),
		"rabbitmq": brokers.StartRabbitMQ(t, ""), "redis": brokers.StartRedis(t), "list": list,
	}
	specs := harness.Environment("node") + harness.Function("work", "node", "work.js")
	for name, broker := range all {
		broker.Create(name, "failed")
		broker.Send(name, brokers.Message{Body: "poison"})
		specs += harness.Object("MessageQueueTrigger", name,
			"functionRef: {name: work}", "topic: "+name, "errorTopic: failed", "retries: 2", "contentType: text/plain", brokerField(t, broker))
	}
	repo.Write("app.yaml", specs)
	// It writes down each message that it is done with. It holds one whose number has a file, until that file goes.
	handler := func(version string) string {
		return fmt.Sprintf(`const fs = require('fs'), dir = %q;
			module.exports = async ({request}) => {
				const n = request.body, topic = request.get('X-Fission-MQTrigger-Topic');
				if (n === 'poison') return {status: 500, body: 'indigestible'};
				if (n %% 1000 === 0 && fs.existsSync(dir + '/' + n)) {
					fs.writeFileSync(dir + '/' + topic + n, 'held');
					while (fs.existsSync(dir + '/' + n)) await new Promise(r => setTimeout(r, 20));
					if (n < 5000) return new Promise(() => {}); // Its caller was killed, so only another delivery counts.
				}
				fs.appendFileSync(dir + '/' + topic, n + ' %s\n');
				return {status: 200};
			};`, dir, version)
	}
	repo.Write("work.js", handler("old"))
	up := serve(t, repo)

	const round = 2000
	for i, trouble := range []func(){
		up.Kill,
		up.Kill,
		nil,
		func() {
			for _, broker := range all {
				broker.Stop()
				broker.Start()
			}
		},
		func() {
			repo.Write("work.js", handler("new"))
			up.Wait(repo.CommitAndPush("Second"))
		},
	} {
		var messages []brokers.Message
		for n := range round {
			messages = append(messages, brokers.Message{Body: fmt.Sprint(i*round + n)})
		}
		// Each trouble comes while a message from the middle of the round is with the function.
		held := fmt.Sprint(i*round + round/2)
		if trouble != nil {
			writeFile(t, filepath.Join(dir, held), "")
		}
		for name, broker := range all {
			broker.Send(name, messages...)
		}
		if trouble == nil {
			continue
		}
		for name := range all {
			poll.Until(t, name+" has delivered "+held, func() bool { return readFile(filepath.Join(dir, name+held)) != "" })
		}
		trouble()
		must(t)(nil, os.Remove(filepath.Join(dir, held)))
		if i < 2 {
			up.Start()
		}
	}

	for name, broker := range all {
		calls := 0
		poll.Until(t, "all of "+name+" have reached the function", func() bool {
			seen, done := map[string]bool{}, readFile(filepath.Join(dir, name))
			for line := range strings.Lines(done) {
				n, _, _ := strings.Cut(line, " ")
				seen[n] = true
			}
			calls = strings.Count(done, "\n")
			return len(seen) == 5*round
		})
		t.Logf("%s: %d repeats", name, calls-5*round)
		poll.Until(t, "the poison is in the error topic", func() bool { return len(broker.Read("failed")) > 0 })
		for _, m := range broker.Read("failed") {
			// A list has no headers.
			if why := fmt.Sprint(m.Header["Gitfn-Attempts"], m.Header["Gitfn-Error"]); m.Body != "poison" || broker != list && why != "[3] [status 500: indigestible]" {
				t.Errorf("the error topic of %s has %v", name, m)
			}
		}
		broker.Send(name, brokers.Message{Body: "last"})
		poll.Until(t, "the new code gets messages", func() bool { return strings.Contains(readFile(filepath.Join(dir, name)), "last new") })
	}
}
