package specs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// This file has the rules for a trigger's broker, and for the names of its topics.

// BrokerTypes lists the brokers that a trigger can read from.
var BrokerTypes = []v1.BrokerType{v1.NATS, v1.Kafka, v1.RabbitMQ, v1.Redis}

// maxTopic is Kafka's limit. It serves for the other brokers too.
const maxTopic = 249

var kafkaTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

func (c *checker) broker(broker *v1.Broker, startAt v1.StartAt) {
	if broker.Type == "" {
		var names []string
		for _, kind := range BrokerTypes {
			names = append(names, string(kind))
		}
		last := len(names) - 1
		c.fault("spec.broker.type",
			"the broker has no type; set it to %s or %s, or remove broker to use gitfn's own",
			strings.Join(names[:last], ", "), names[last])
	}
	oneOf(c, "spec.broker.type", broker.Type, BrokerTypes...)
	// A work queue gives each message to one reader, and so has neither groups nor positions.
	isWorkQueue := broker.Type == v1.RabbitMQ || broker.List
	c.servers(broker)
	if broker.SecretRef != nil {
		c.name("spec.broker.secretRef.name", broker.SecretRef.Name)
	}
	switch {
	case broker.Stream != "" && broker.Type == v1.Kafka:
		c.fault("spec.broker.stream", "Kafka has no streams; remove stream")
	case broker.Stream != "" && broker.Type.HasURL():
		c.fault("spec.broker.stream", "stream is for NATS; remove it, and name what is read in topic")
	case broker.List && broker.Type != v1.Redis:
		c.fault("spec.broker.list", "list is for Redis; remove it")
	case broker.Group != "" && isWorkQueue:
		c.fault("spec.broker.group",
			"a RabbitMQ queue or a Redis list has no groups, since each message goes to one reader; remove group")
	}
	for _, named := range [][2]string{{"spec.broker.group", broker.Group}, {"spec.broker.stream", broker.Stream}} {
		if field, name := named[0], named[1]; len(name) > 255 || strings.ContainsFunc(name, unicode.IsControl) {
			c.fault(field, "%s has a control character or is longer than 255 bytes; choose another", leaf(field))
		} else if broker.Type == v1.NATS &&
			(strings.ContainsAny(name, `.*>/\`) || strings.ContainsFunc(name, isBlank)) {
			c.fault(field, `NATS refuses the name %.80q; leave out spaces and . * > / \`, name)
		}
	}
	if startAt == v1.Latest && isWorkQueue {
		c.fault("spec.startAt",
			"a RabbitMQ queue or a Redis list is always read from its oldest message; remove startAt")
	}
}

func (c *checker) servers(broker *v1.Broker) {
	switch n := len(broker.Servers); {
	case n == 0 && broker.Type.HasURL() && broker.SecretRef != nil: // The Secret has the address.
	case n < 1 || n > 100:
		c.fault("spec.broker.servers", "servers has %d addresses; list from 1 to 100, as HOST:PORT", n)
	case n > 1 && broker.Type == v1.Redis:
		c.fault("spec.broker.servers",
			"gitfn reads from one Redis server, and not through Cluster or Sentinel; name the primary alone")
	}
	var first BrokerAddress
	for i, server := range broker.Servers {
		// The address is not repeated, as it may hold a password.
		switch field := fmt.Sprintf("spec.broker.servers[%d]", i); {
		case strings.Contains(server, "@"):
			c.fault(field, "the address holds credentials; move them to a Secret, and name that in secretRef")
		case broker.Type.HasURL():
			address, err := ParseBrokerAddress(broker.Type, server)
			if err != nil {
				c.fault(field, "this is %v", err)
			} else if first = cmp.Or(first, address); address.TLS != first.TLS || address.Path != first.Path {
				c.fault(field, "this address has another scheme or virtual host than the first; make them the same")
			}
		case broker.Type == v1.Kafka && !isHostPort(server):
			c.fault(field, "this is not the address of one Kafka broker; write HOST:PORT, such as kafka:9092")
		case !isHostPort(server) && !isNATSURL(server):
			c.fault(field, "this is not the address of one NATS server; write HOST:PORT, or a URL that starts with nats://, tls://, ws:// or wss://")
		}
	}
}

// BrokerAddress is the address of a RabbitMQ or Redis server.
type BrokerAddress struct {
	HostPort string
	// Path is RabbitMQ's virtual host, or the number of Redis's database. Empty means the default.
	Path string
	// TLS is set by the schemes amqps and rediss.
	TLS                bool
	Username, Password string
}

// ParseBrokerAddress reads HOST:PORT, or a URL of RabbitMQ or Redis. Its error
// continues "this is", and repeats nothing of the text, which may hold a password.
func ParseBrokerAddress(kind v1.BrokerType, text string) (BrokerAddress, error) {
	if isHostPort(text) && !strings.Contains(text, "@") {
		return BrokerAddress{HostPort: text}, nil
	}
	scheme, plainPort, securePort := "amqp", "5672", "5671"
	invalid := errors.New(
		"not the address of one RabbitMQ server; write HOST:PORT, or amqp://HOST:PORT/VHOST with no query, or the same with amqps://")
	if kind == v1.Redis {
		scheme, plainPort, securePort = "redis", "6379", "6379"
		invalid = errors.New("not the address of one Redis server; write HOST:PORT, or redis://HOST:PORT/DATABASE with no query, or the same with rediss://")
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != scheme && parsed.Scheme != scheme+"s" ||
		parsed.RawQuery+parsed.Fragment != "" {
		return BrokerAddress{}, invalid
	}
	address := BrokerAddress{
		Path:     strings.TrimPrefix(parsed.Path, "/"),
		TLS:      parsed.Scheme != scheme,
		Username: parsed.User.Username(),
	}
	address.Password, _ = parsed.User.Password()
	port := plainPort
	if address.TLS {
		port = securePort
	}
	address.HostPort = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), port))
	_, notNumber := strconv.ParseUint(cmp.Or(address.Path, "0"), 10, 31)
	if !isHostPort(address.HostPort) || len(address.Path) > 255 || kind == v1.Redis && notNumber != nil {
		return BrokerAddress{}, invalid
	}
	return address, nil
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 32)
	return err == nil && host != "" && number > 0 && number < 1<<16 &&
		!strings.ContainsAny(host, ",/") && !strings.ContainsFunc(host, isBlank)
}

func isNATSURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && slices.Contains([]string{"nats", "tls", "ws", "wss"}, parsed.Scheme) &&
		parsed.Hostname() != "" &&
		!strings.Contains(address, ",") && (parsed.Port() == "" || isHostPort(parsed.Host))
}

// topic reports whether a topic is valid.
func (c *checker) topic(field, topic string, kind v1.BrokerType, wildcards bool) bool {
	kafka := kind == v1.Kafka
	switch err := CheckSubject(topic, wildcards); {
	case topic == "":
		c.fault(field, "topic is missing; name the topic whose messages the function gets")
	case kafka && (!kafkaTopic.MatchString(topic) || len(topic) > maxTopic || topic == "." || topic == ".."):
		c.fault(field, "%.80q is not a Kafka topic; use up to %d letters, digits, -, _ and .", topic, maxTopic)
	case kind.HasURL() &&
		(len(topic) > maxTopic || !utf8.ValidString(topic) || strings.ContainsFunc(topic, unicode.IsControl)):
		c.fault(field,
			"%.80q cannot be a topic; use up to %d bytes of text, with no control character", topic,
			maxTopic)
	case !kafka && !kind.HasURL() && err != nil:
		c.fault(field, "%v", err)
	default:
		return true
	}
	return false
}
