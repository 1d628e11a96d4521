package fission

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// chartBroker is where Fission's chart looks for Kafka, unless its values say otherwise.
const chartBroker = "broker.kafka:9092"

var queueTriggerFields = triggerFields(map[string]string{
	"spec.responseTopic":    "spec.respTopic",
	"spec.retries":          "spec.maxRetries",
	"spec.concurrency":      "spec.metadata",
	"spec.broker":           "spec.metadata",
	"spec.broker.secretRef": "spec.secret",
})

// metadata holds the keys of a trigger's metadata that have not been converted yet.
type metadata map[string]string

func (m metadata) take(key string) string {
	defer delete(m, key)
	return m[key]
}

func (converter) convertQueueTrigger(r *Result, in *queueTriggerSpec) *v1.MessageQueueTrigger {
	out := v1.MessageQueueTriggerSpec{
		FunctionRef: convertReference(r, in.FunctionRef), Retries: in.MaxRetries, ContentType: in.ContentType,
		Topic: in.Topic, ResponseTopic: in.ResponseTopic, ErrorTopic: in.ErrorTopic,
		Concurrency: new(int32(1)), // Fission keeps the messages' order.
	}
	m, broker := metadata(maps.Clone(in.Metadata)), &v1.Broker{}
	var servers, serversKey string
	switch in.Type {
	case "kafka":
		servers, serversKey = cmp.Or(m.take("bootstrapServers"), m.take("brokerList")), "bootstrapServers"
		broker.Type, broker.Group, broker.TLS = v1.Kafka, m.take("consumerGroup"), m.take("tls") == "enable"
		if m.take("offsetResetPolicy") != "earliest" {
			out.StartAt = v1.Latest
		}
		if servers == "" && in.Kind != "keda" {
			servers = chartBroker
			r.warn("spec.metadata",
				"Fission has the broker in its chart's values, so it is taken to be %s, the default there; name yours in metadata.bootstrapServers",
				chartBroker)
		}
	case "nats-jetstream":
		servers, serversKey = m.take("natsServer"), "natsServer"
		broker.Type, broker.Group, broker.Stream = v1.NATS, m.take("consumer"), m.take("stream")
	case "rabbitmq":
		// gitfn logs in as guest by itself. Any other login in the URL is refused later.
		servers, serversKey = strings.Replace(m.take("host"), "://guest:guest@", "://", 1), "host"
		broker.Type, out.Concurrency = v1.RabbitMQ, nil // Its connector runs ten at once, as gitfn does.
		if n, err := strconv.ParseInt(m.take("concurrent"), 10, 32); err == nil {
			out.Concurrency = new(int32(n))
		}
	case "redis", "redis-streams":
		servers, serversKey = convertRedis(r, m, in.Type == "redis", broker), "address"
	case "statestore":
		// This is Fission's own broker, where a new trigger gets only new messages.
		out.StartAt = v1.Latest
		warnOfMetadata(r, m, in.Topic)
		return &v1.MessageQueueTrigger{Spec: out}
	default:
		r.refuse("spec.messageQueueType",
			"the trigger could never fire, since gitfn does not read from %q; move the topic, and write kafka, nats-jetstream, rabbitmq or redis",
			in.Type)
		return &v1.MessageQueueTrigger{Spec: out}
	}

	if in.Secret != "" {
		broker.SecretRef = &v1.SecretReference{Name: in.Secret}
	}
	if servers != "" {
		broker.Servers = strings.Fields(strings.ReplaceAll(servers, ",", " "))
	}
	switch {
	case len(broker.Servers) > 0, broker.Type.HasURL() && in.Secret != "":
		out.Broker = broker
		warnOfMetadata(r, m, in.Topic)
	case broker.Type.HasURL():
		r.refuse("spec.metadata",
			"the trigger names no server, so it could never fire; set metadata.%s, or secret to a Secret with that key",
			serversKey)
	case in.Kind == "keda" || in.Secret != "" || len(in.Metadata) > 0:
		r.refuse("spec.metadata",
			"the trigger names no server, so it could never fire; set metadata.%s, which gitfn does not take from a Secret",
			serversKey)
	default:
		r.warn("spec.metadata",
			"the trigger names no server, so it gets gitfn's own broker; for another, set metadata.%s",
			serversKey)
	}
	return &v1.MessageQueueTrigger{Spec: out}
}

// convertRedis returns the server's address. Fission's connector for Redis reads and writes lists.
func convertRedis(r *Result, m metadata, isList bool, out *v1.Broker) string {
	out.Type, out.List = v1.Redis, isList
	out.TLS, _ = strconv.ParseBool(m.take("enableTLS"))
	if !isList {
		out.Group = m.take("consumerGroup")
	}
	address := m.take("address")
	if address == "" && m["host"] != "" {
		address = net.JoinHostPort(m.take("host"), cmp.Or(m.take("port"), "6379"))
	}
	switch database := m.take("databaseIndex"); {
	case database == "" || database == "0":
	case address == "":
		r.refuse("spec.metadata[databaseIndex]",
			"databaseIndex needs metadata.address; set that, or remove it and write the Secret's address as redis://HOST:PORT/DATABASE")
	default:
		address = "redis://" + address + "/" + database
	}
	return address
}

func warnOfMetadata(r *Result, m metadata, topic string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		switch field := "spec.metadata[" + key + "]"; {
		case m[key] == "":
		case m[key] == topic && slices.Contains([]string{"topic", "queueName", "listName", "stream"}, key):
			// KEDA's scaler needs the topic repeated.
		case slices.Contains([]string{"sasl", "username", "password", "passwordFromEnv", "ca", "cert", "key"}, key):
			r.warn(field, "spec.metadata.%s is not honoured; move it to the Secret that spec.secret names", key)
		default:
			r.warn(field, "spec.metadata.%s is not honoured; remove it", key)
		}
	}
}
