package queue

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// maxShortString is AMQP's limit for a property, and for a header's name.
const maxShortString = 255

// rabbitProperties returns p's properties by the headers that stand for them.
func rabbitProperties(p *amqp.Publishing) map[string]*string {
	return map[string]*string{
		"Content-Type": &p.ContentType,
		// Not HTTP's Content-Encoding, because many producers put a character set here.
		"Amqp-Content-Encoding": &p.ContentEncoding,
		"Amqp-Message-Id":       &p.MessageId,
		"Amqp-Reply-To":         &p.ReplyTo,
		"Amqp-Type":             &p.Type,
		"Amqp-App-Id":           &p.AppId,
	}
}

// rabbitOwnHeaders are never written. CC and BCC would copy a message to other queues,
// and the broker keeps its own records in the others.
var rabbitOwnHeaders = []string{"CC", "BCC", "x-death", "x-delivery-count"}

func readRabbitMessage(queue string, d amqp.Delivery) message {
	m := message{
		topic: queue, position: queue + ":" + rabbitIdentity(d),
		header: map[string][]string{"Amqp-Routing-Key": {d.RoutingKey}},
		key:    []byte(d.CorrelationId), body: d.Body,
	}
	for name, value := range d.Headers {
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		m.header[name] = nil
		for _, value := range values {
			m.header[name] = append(m.header[name], rabbitText(value))
		}
	}
	properties := amqp.Publishing{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, MessageId: d.MessageId,
		ReplyTo: d.ReplyTo, Type: d.Type, AppId: d.AppId,
	}
	for name, value := range rabbitProperties(&properties) {
		if *value != "" {
			m.header[name] = []string{*value}
		}
	}
	return m
}

// rabbitIdentity stands in for the position that a queue does not have. Without a message ID it
// is random: two messages with the same body must not be taken for one that came twice.
func rabbitIdentity(d amqp.Delivery) string {
	if d.MessageId == "" {
		return strings.ToLower(rand.Text())
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", d.MessageId)
	digest.Write(d.Body)
	return fmt.Sprintf("%x", digest.Sum(nil)[:16])
}

// rabbitText gives a header's value as it is if it is text, and as JSON if not.
func rabbitText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	}
	if encoded, err := json.Marshal(value); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(value) // JSON has no NaN.
}

// writeRabbitMessage also returns how many bytes its properties and headers take at most.
func writeRabbitMessage(m message) (p amqp.Publishing, headerBytes int) {
	p = amqp.Publishing{
		DeliveryMode: amqp.Persistent, MessageId: m.once, CorrelationId: string(m.key),
		Headers: amqp.Table{}, Body: m.body,
	}
	// AMQP puts a length and a type before each name and value.
	const framing = 8
	properties := rabbitProperties(&p)
	headerBytes = 8*framing + len(m.once) + len(m.key)
	for name, values := range m.header {
		list := make([]any, len(values))
		for i, value := range values {
			list[i], headerBytes = value, headerBytes+framing+len(value)
		}
		headerBytes += framing + len(name)
		switch property := properties[http.CanonicalHeaderKey(name)]; {
		case len(name) > maxShortString || slices.Contains(rabbitOwnHeaders, name):
		case len(values) != 1:
			p.Headers[name] = list
		case property != nil && len(values[0]) <= maxShortString:
			*property = values[0]
		default:
			p.Headers[name] = values[0]
		}
	}
	return p, headerBytes
}
