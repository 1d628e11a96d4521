package specs_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func TestQueueTriggersThatCouldNeverWork(t *testing.T) {
	const kafka, nats = "broker: {type: kafka, servers: ['k:9092']", "broker: {type: nats, servers: ['n:4222']"
	const rabbit, redis = "broker: {type: rabbitmq, servers: ['r:5672']", "broker: {type: redis, servers: ['rediss://r/2']"
	for spec, want := range map[string]string{
		"topic: 'a.*.>', responseTopic: a.b, errorTopic: b.c.d, retries: 100, concurrency: 1000": "",
		"topic: 'a.*', errorTopic: a.b.c, contentType: 'text/csv; charset=utf-8'":                "",
		"topic: a, broker: {type: nats, servers: ['[::1]:4222', 'tls://n', 'wss://n:443/path']}": "",
		"topic: a..b, startAt: Latest, " + kafka + ", group: a.b}":                               "",
		"topic: 'a b.*', errorTopic: 'a b.c', " + rabbit + "}":                                   "",
		"topic: '{a}:b', startAt: Latest, " + redis + ", group: a.b}":                            "",
		"topic: a, broker: {type: rabbitmq, secretRef: {name: s}}":                               "",

		"":                                 "spec.topic topic is missing",
		"topic: a b":                       "is not a topic",
		"topic: a.":                        "is not a topic",
		"topic: a*":                        "misplaced wildcard",
		"topic: a.>.b":                     "misplaced wildcard",
		"topic: a, responseTopic: a":       "spec.responseTopic responseTopic \"a\" feeds this trigger's own topic",
		"topic: a.*, errorTopic: a.failed": "spec.errorTopic errorTopic \"a.failed\" feeds",
		"topic: a.>, responseTopic: a.b.c": "feeds",
		"topic: a, responseTopic: b.*":     "no message can be sent to the wildcard",
		"topic: a, errorTopic: $JS.API.X":  "control the broker",
		"topic: a, retries: -1":            "from 0 to 100",
		"topic: a, concurrency: 0":         "from 1 to 1000",
		"topic: a, startAt: latest":        `use "Latest"`,
		"topic: a, contentType: json":      "not a media type",
		`topic: a, contentType: "a/b\r\n"`: "not a media type",

		"topic: " + strings.Repeat("a", 250):                                       "limit of 249 bytes",
		"topic: a.*, " + kafka + "}":                                               "not a Kafka topic",
		"topic: a, " + kafka + ", stream: s}":                                      "Kafka has no streams",
		"topic: a, " + nats + ", group: a.b}":                                      "NATS refuses the name",
		"topic: a, " + nats + ", secretRef: {}}":                                   "name is missing",
		"topic: a, broker: {type: rabbitmq}":                                       "servers has 0 addresses",
		"topic: a, broker: {type: kafka, secretRef: {name: s}}":                    "servers has 0 addresses",
		"topic: a, broker: {type: rabbitmq, servers: ['amqp://ada:hunter2@r']}":    "the address holds credentials",
		"topic: a, broker: {type: rabbitmq, servers: ['amqps://r?cacertfile=/x']}": "not the address of one RabbitMQ server",
		"topic: a, broker: {type: rabbitmq, servers: ['amqps://r', 'amqp://s']}":   "another scheme or virtual host",
		"topic: a, broker: {type: redis, servers: ['redis://r/first']}":            "not the address of one Redis server",
		"topic: a, broker: {type: redis, servers: ['r:1', 's:1']}":                 "one Redis server",
		"topic: a, errorTopic: a, " + redis + "}":                                  "feeds",
		`topic: "a\n", ` + redis + "}":                                             "no control character",
		"topic: a, " + redis + ", stream: s}":                                      "stream is for NATS",
		"topic: a, " + redis + ", list: true, group: g}":                           "has no groups",
		"topic: a, " + rabbit + ", group: g}":                                      "has no groups",
		"topic: a, " + rabbit + ", list: true}":                                    "list is for Redis",
		"topic: a, startAt: Latest, " + rabbit + "}":                               "from its oldest message",
		"topic: a, broker: {servers: ['n:1']}":                                     "has no type",
		"topic: a, broker: {type: nats}":                                           "servers has 0 addresses",
		"topic: a, broker: {type: kafka, servers: ['a:1,b:2']}":                    "not the address of one Kafka broker",
		"topic: a, broker: {type: kafka, servers: ['k:99999']}":                    "not the address of one Kafka broker",
		"topic: a, broker: {type: nats, servers: ['http://n']}":                    "not the address of one NATS server",
		"topic: a, broker: {type: nats, servers: ['nats://ada:hunter2@n']}":        "the address holds credentials",
	} {
		var trigger v1.MessageQueueTrigger
		err := yaml.UnmarshalStrict(
			[]byte("metadata: {name: q, namespace: default}\nspec: {functionRef: {name: f}, "+spec+"}"),
			&trigger)
		if err != nil {
			t.Fatal(spec, err)
		}
		faults := specs.Check(&trigger)
		got := fmt.Sprint(faults)
		if len(faults) != min(len(want), 1) || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %q", spec, got, want)
		}
	}
}
