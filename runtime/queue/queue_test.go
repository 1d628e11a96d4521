package queue

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/brokers"
)

type spec = v1.MessageQueueTriggerSpec

func undelivered(rw http.ResponseWriter, status int) {
	rw.Header().Set(protocol.UndeliveredHeader, "true")
	wire.Fail(rw, wire.Errorf(status, "the router says no"))
}

func TestPositionOutlivesRestartsAndCommits(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		b.Send("in", numbered("early", 5)...)
		w.push(spec{Broker: b.Spec()})
		stop := w.start()
		w.await("early", 5)
		w.push(spec{Broker: b.Spec(), Concurrency: new(int32(2))})
		b.Send("in", numbered("pushed", 5)...)
		w.await("pushed", 5)
		stop()
		b.Send("in", numbered("down", 30)...)
		w.start()
		w.await("down", 30)
		if n := len(w.received("early")); n != 5 {
			w.Errorf("5 messages were delivered %d times", n)
		}
	})
}

func TestLatestSkipsThePastButNoDowntime(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		b.Send("in", numbered("past", 6)...)
		w.push(spec{Broker: b.Spec(), StartAt: v1.Latest})
		stop := w.start()
		// These go to Kafka's first partition, so that the others have had no message.
		w.until("it reads", func() bool { b.Send("in", brokers.Message{Body: "probe"}); return len(w.received("probe")) > 0 })
		stop()
		b.Send("in", numbered("down", 6)...)
		w.start()
		w.await("down", 6)
		if past := w.received("past"); len(past) > 0 {
			w.Errorf("got %v", past)
		}
	}, workQueues...)
}

func TestAnswersAndFailuresGoToTheirTopics(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		b.Create("out", "failed")
		w.answer(func(rw http.ResponseWriter, c call) {
			switch {
			case c.body == "poison", c.body == "flaky" && c.header.Get("X-Gitfn-Attempt") == "1":
				http.Error(rw, "cannot\r\nparse", http.StatusInternalServerError)
			case c.body == "killer":
				panic(http.ErrAbortHandler)
			case c.body == "oversized":
				undelivered(rw, http.StatusRequestEntityTooLarge)
			case c.body == "talkative":
				fmt.Fprint(rw, strings.Repeat("x", protocol.MaxMessage+1))
			case c.body == "silent":
				rw.WriteHeader(http.StatusNoContent)
			default:
				rw.Header().Set("Nats-Expected-Stream", "other")
				rw.Header().Set("Colour", "red")
				fmt.Fprint(rw, "re: ", c.body)
			}
		})
		b.Send("in", brokers.Message{Body: "poison", Header: map[string][]string{"trace": {"7"}, "Nats-Expected-Stream": {"in"}}},
			brokers.Message{Body: "flaky"}, brokers.Message{Body: "killer"}, brokers.Message{Body: "oversized"},
			brokers.Message{Body: "talkative"}, brokers.Message{Body: "silent"}, brokers.Message{Body: "good"})
		w.push(spec{Broker: b.Spec(), ResponseTopic: "out", ErrorTopic: "failed", Retries: 1})
		w.start()

		causes := map[string]string{"poison": "status 500: cannot parse", "killer": "no answer", "oversized": "status 413", "talkative": "limit of 1 MiB"}
		for _, m := range w.awaitTopic(b, "failed", len(causes)) {
			got := fmt.Sprint(m.Header["Gitfn-Attempts"], m.Header["Gitfn-Trigger"], m.Header["MessageSource"], m.Header["Gitfn-Error"])
			if cause, ok := causes[m.Body]; !ok || !strings.HasPrefix(got, "[2] [shop/orders] [in]") || !strings.Contains(got, cause) || m.Body == "poison" && m.Header["trace"] == nil {
				w.Errorf("the error topic has %+v", m)
			}
		}
		for _, m := range w.awaitTopic(b, "out", 2) {
			asked := w.received(strings.TrimPrefix(m.Body, "re: "))
			if m.Body != "re: good" && m.Body != "re: flaky" || fmt.Sprint(m.Header["Colour"], m.Header["X-Request-Id"]) != fmt.Sprint("[red] ", asked[0].header["X-Request-Id"]) {
				w.Errorf("the response topic has %+v", m)
			}
		}
		calls := w.received("poison")
		if len(calls) != 2 || calls[0].header.Get("X-Request-Id") != calls[1].header.Get("X-Request-Id") {
			w.Errorf("the attempts were %v", calls)
		}
		for name, want := range map[string]string{
			"Content-Type": "application/json", "Trace": "7",
			"X-Fission-MQTrigger-Topic": "in", "X-Fission-MQTrigger-RespTopic": "out", "X-Fission-MQTrigger-ErrorTopic": "failed",
		} {
			if got := calls[0].header.Get(name); got != want {
				w.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	}, "redis list") // It has no headers.
}

func TestNothingIsGivenUpWhileFunctionOrTopicIsMissing(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		w.answer(func(rw http.ResponseWriter, _ call) { undelivered(rw, http.StatusNotFound) })
		b.Send("in", brokers.Message{Body: "patient"})
		if redis, isRedis := b.(*brokers.Redis); isRedis { // It would make a key that is missing.
			w.must(redis.Client.Set(w.Context(), "failed", "of another type", 0).Err())
		}
		w.push(spec{Broker: b.Spec(), ErrorTopic: "failed"})
		stop := w.start()
		w.awaitProblem("the router says no")
		w.until("it is sent again and again", func() bool { return len(w.received("patient")) > 4 })

		w.answer(func(rw http.ResponseWriter, _ call) { rw.WriteHeader(http.StatusBadRequest) })
		w.awaitProblem("messages wait for the topic failed")
		for _, c := range w.received("patient") {
			if attempt := c.header.Get("X-Gitfn-Attempt"); attempt != "1" {
				w.Errorf("a call is attempt %s", attempt)
			}
		}
		stop()
		b.Create("failed")
		w.start()
		if got := w.awaitTopic(b, "failed", 1); got[0].Body != "patient" {
			w.Errorf("the error topic has %v", got)
		}
		w.awaitProblem("")
	})
}

func TestTheBacklogCountsWhatIsNotDone(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		b.Send("in", numbered("done", 7)...)
		w.push(spec{Broker: b.Spec()})
		w.start()
		w.await("done", 7)
		w.awaitBacklog(0)
		w.answer(func(rw http.ResponseWriter, _ call) { undelivered(rw, http.StatusNotFound) })
		b.Send("in", numbered("held", 25)...)
		w.awaitBacklog(25)
		w.answer(nil)
		w.awaitBacklog(0)
	})
}

func TestMessagesThatWaitForARetryBlockNothingAndAreKept(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		var now, most atomic.Int32
		var full sync.WaitGroup
		full.Add(3)
		w.answer(func(rw http.ResponseWriter, c call) {
			defer now.Add(-1)
			// The first three wait for each other.
			if n := now.Add(1); n > 3 {
				w.Errorf("%d calls at once", n)
			} else if most.Add(1) <= 3 {
				full.Done()
				full.Wait()
			}
			if strings.HasPrefix(c.body, "bad") {
				rw.WriteHeader(http.StatusInternalServerError)
			}
		})
		b.Send("in", append(numbered("bad", 9), numbered("good", 200)...)...)
		w.push(spec{Broker: b.Spec(), Retries: 100, Concurrency: new(int32(3))})
		stop := w.start()
		w.await("good", 200)
		stop()

		w.calls = nil
		w.answer(nil)
		w.start()
		w.await("bad", 9)
	})
}

func TestWithoutAnErrorTopicOrderHoldsAndAFailureIsListed(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		w.answer(func(rw http.ResponseWriter, c call) {
			if c.body == "b" {
				rw.WriteHeader(http.StatusInternalServerError)
			}
		})
		for _, body := range []string{"a", "b", "c"} {
			b.Send("in", brokers.Message{Body: body})
		}
		w.push(spec{Broker: b.Spec(), Retries: 1, Concurrency: new(int32(1))})
		stop := w.start()
		w.await("c", 1)
		if failed := w.awaitFailed(1)[0]; failed.ID != w.received("b")[0].header.Get(protocol.RequestIDHeader) || failed.Trigger != "orders" || failed.Attempts != 2 {
			w.Errorf("the list has %+v", failed)
		}
		stop()
		b.Send("in", brokers.Message{Body: "d"})
		w.start()
		got := ""
		for _, c := range w.await("", 4) {
			got += c.body
		}
		if got != "abbcd" {
			w.Errorf("the calls were %s", got)
		}
	})
}

func TestReplicasShareTheWorkAndAPreviewTakesNone(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		b.Create("out")
		b.Send("in", numbered("past", 30)...)
		named := b.Spec()
		named.Group = "ours"
		w.push(spec{Broker: named, ResponseTopic: "out"}, "branch")
		w.answer(func(rw http.ResponseWriter, c call) {
			if channel := c.header.Get(protocol.ChannelHeader); c.body != "probe" || channel != "main" {
				fmt.Fprint(rw, channel)
			} else {
				rw.WriteHeader(http.StatusNoContent)
			}
		})
		in := func(channel, prefix string) int {
			bodies := map[string]bool{}
			for _, c := range w.received(prefix) {
				if c.header.Get(protocol.ChannelHeader) == channel {
					bodies[c.body] = true
				}
			}
			return len(bodies)
		}
		stop := w.start()
		w.until("the preview reads", func() bool { b.Send("in", brokers.Message{Body: "probe"}); return in("branch", "probe") > 0 })
		w.start()
		b.Send("in", numbered("new", 100)...)
		stop()
		w.until("both have all", func() bool { return in("main", "new") == 100 && in("branch", "new") == 100 && in("main", "past") == 30 })
		if n := in("branch", "past"); n > 0 {
			w.Errorf("the preview got %d old messages", n)
		}
		if slices.ContainsFunc(w.awaitTopic(b, "out", 130), func(m brokers.Message) bool { return m.Body != "main" }) {
			w.Error("the preview answered on production's topic")
		}
	}, workQueues...)
}

func TestAnOutageIsReportedAndRiddenOut(t *testing.T) {
	onEachBroker(t, func(w *rig, b brokers.Broker) {
		b.Send("in", numbered("before", 1)...)
		w.push(spec{Broker: b.Spec()})
		w.start()
		w.await("before", 1)
		w.awaitProblem("")
		b.Stop()
		w.awaitProblem("connect")
		b.Start()
		b.Send("in", numbered("after", 3)...)
		w.await("after", 3)
		w.awaitProblem("")
	})
}

func TestNATSConsumersAndStreamsOfOthers(t *testing.T) {
	t.Parallel()
	b, w := brokers.StartNATS(t, ""), newRig(t)
	push := func(group string) {
		broker := b.Spec()
		broker.Group = group
		w.push(spec{Broker: broker, ErrorTopic: "failed"})
	}
	push("")
	w.start()
	w.awaitProblem("no JetStream stream has the topic in")
	_, err := b.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "all", Subjects: []string{"in", "other"}})
	w.must(err)
	_, err = b.JS.CreatePushConsumer(t.Context(), "all", jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "there"})
	w.must(err)
	for _, config := range []jetstream.ConsumerConfig{{Durable: "astray", FilterSubject: "other"}, {Durable: "careless", FilterSubject: "in", AckPolicy: jetstream.AckNonePolicy}, {Durable: "wide"}} {
		_, err = b.JS.CreateConsumer(t.Context(), "all", config)
		w.must(err)
	}
	for group, problem := range map[string]string{"push": "is a push consumer", "astray": "reads other, not in", "careless": "could be lost", "wide": "reads all of the stream all"} {
		push(group)
		w.awaitProblem(problem)
	}

	// The error topic gets as much as it takes.
	_, err = b.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "failed", MaxMsgSize: 1000})
	w.must(err)
	w.answer(func(rw http.ResponseWriter, _ call) { rw.WriteHeader(http.StatusBadRequest) })
	push("new")
	b.Send("in", brokers.Message{Body: strings.Repeat("x", 990)})
	w.awaitTopic(b, "failed", 1)
	b.Send("in", brokers.Message{Body: strings.Repeat("x", 2000)})
	if got := w.awaitTopic(b, "failed", 2); len(got[0].Body) != 990 || got[1].Body != "" || fmt.Sprint(got[1].Header["Gitfn-Position"]) != "[all:2]" {
		t.Errorf("the error topic has %v", got)
	}

	if kept, err := w.queue.ShowFailed(t.Context(), protocol.FailedFilter{ID: w.awaitFailed(1)[0].ID}); err != nil || len(kept.Body) != 2000 {
		t.Errorf("the body that the error topic refused is kept with %d bytes, and the error %v", len(kept.Body), err)
	}

	w.must(b.JS.DeleteConsumer(t.Context(), "all", "new"))
	b.Send("in", brokers.Message{Body: "again"})
	w.await("again", 1)
}

func named(namespace, name string) *worker {
	return &worker{handle: &trigger.Handle[*v1.MessageQueueTrigger]{Key: types.NamespacedName{Namespace: namespace, Name: name}}}
}

// Another name would have every trigger read its topic again after an upgrade.
func TestGroupNameIsStable(t *testing.T) {
	if got := named("shop", "orders").group(spec{Topic: "in"}); got != "gitfn-shop-orders-ce07a666e487a653" {
		t.Errorf("the group is %s", got)
	}
	if named("a-b", "c").group(spec{}) == named("a", "b-c").group(spec{}) {
		t.Error("two triggers share a group")
	}
}

func TestMessageHeadersForgeAndBreakNothing(t *testing.T) {
	d := &delivery{worker: named("shop", "orders")}
	m := message{topic: "in", position: "in:0:7", key: []byte("a b\n"), header: map[string][]string{
		"X-Gitfn-Caller": {"a/b"}, "x_gitfn_channel": {"c"}, "x-fission-mqtrigger-topic": {"d"}, "x-request-id": {"e"},
		"Content-Length": {"1"}, "transfer-encoding": {"chunked"}, "Connection": {"Content-Type"}, "Host": {"f"}, "Upgrade": {"websocket"},
		"a name": {"g"}, "": {"h"}, "Binary": {"\x00"}, "Lines": {"i\r\nX-Gitfn-Caller: a/b"}, "Huge": {strings.Repeat("x", maxHeaderBytes)},
		"content-type": {"text/plain"}, "twice": {"1", "2"},
	}}
	want := http.Header{
		"Content-Type": {"text/plain"}, "Twice": {"1", "2"}, "X-Fission-Mqtrigger-Topic": {"in"}, "X-Request-Id": {d.id(m)},
		"X-Gitfn-Position": {"in:0:7"}, "X-Gitfn-Key": {"a%20b%0A"}, "X-Gitfn-Dropped-Headers": {"13"},
	}
	if diff := cmp.Diff(want, d.call(m, "").Header); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
	if got := d.call(m, "text/csv").Header["Content-Type"]; !slices.Equal(got, []string{"text/csv"}) {
		t.Errorf("with contentType: %v", got)
	}
	if header, dropped := passable(map[string][]string{"Many": make([]string, maxHeaders+5)}); len(header["Many"]) != maxHeaders || dropped != 5 {
		t.Errorf("%d pass, and %d are dropped", len(header["Many"]), dropped)
	}
}
