package specs

import (
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	v1 "gitfn.dev/gitfn/specs/v1"
)

func (c *checker) queueTrigger(spec *v1.MessageQueueTriggerSpec) {
	c.functionRef(spec.FunctionRef)
	kind := v1.NATS
	if spec.Broker != nil {
		kind = spec.Broker.Type
	}
	c.topic("spec.topic", spec.Topic, kind, true)
	for _, output := range [][2]string{
		{"spec.responseTopic", spec.ResponseTopic}, {"spec.errorTopic", spec.ErrorTopic},
	} {
		field, topic := output[0], output[1]
		feeds := topic == spec.Topic || kind == v1.NATS && subjectMatches(spec.Topic, topic)
		if topic != "" && c.topic(field, topic, kind, false) && feeds {
			c.fault(field,
				"%s %q feeds this trigger's own topic %q, so its messages would go round for ever; choose another",
				leaf(field), topic, spec.Topic)
		}
	}
	c.between("spec.retries", &spec.Retries, 0, 100)
	c.between("spec.concurrency", spec.Concurrency, 1, 1000)
	oneOf(c, "spec.startAt", spec.StartAt, v1.Earliest, v1.Latest)
	if text := spec.ContentType; text != "" {
		kind, _, err := mime.ParseMediaType(text)
		if err != nil || !strings.Contains(kind, "/") || len(text) > 255 ||
			strings.ContainsFunc(text, unicode.IsControl) {
			c.fault("spec.contentType",
				"%.80q is not a media type; write one such as application/json, in at most 255 bytes",
				text)
		}
	}
	if spec.Broker != nil {
		c.broker(spec.Broker, spec.StartAt)
	}
}

// CheckSubject says what keeps text from being a topic on NATS or on the
// embedded broker. Wildcards are allowed only in a topic that is read.
func CheckSubject(text string, wildcards bool) error {
	words := strings.Split(text, ".")
	switch rest := slices.Index(words, ">"); {
	case len(text) > maxTopic:
		return fmt.Errorf("the topic is longer than the limit of %d bytes; shorten it", maxTopic)
	case slices.Contains(words, "") || !utf8.ValidString(text) || strings.ContainsFunc(text, isBlank):
		return fmt.Errorf(
			"%.80q is not a topic; write words with dots between them and no spaces, such as orders.new",
			text)
	case strings.HasPrefix(text, "$JS.") || strings.HasPrefix(text, "$SYS."):
		if !wildcards {
			return errors.New("topics under $JS and $SYS control the broker; choose another")
		}
	case !wildcards && strings.ContainsAny(text, "*>"):
		return fmt.Errorf("no message can be sent to the wildcard %.80q; name one topic", text)
	case rest >= 0 &&
		rest < len(words)-1, slices.ContainsFunc(words, func(word string) bool {
		return len(word) > 1 && strings.ContainsAny(word, "*>")
	}):
		return fmt.Errorf(
			"%.80q has a misplaced wildcard; write * for one whole word, or > at the end for the rest",
			text)
	}
	return nil
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

func subjectMatches(pattern, subject string) bool {
	want, have := strings.Split(pattern, "."), strings.Split(subject, ".")
	if last := len(want) - 1; want[last] == ">" && len(have) > last {
		want, have = want[:last], have[:last]
	}
	return slices.EqualFunc(want, have, func(a, b string) bool { return a == "*" || a == b })
}
