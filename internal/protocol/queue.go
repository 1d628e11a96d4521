package protocol

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"gitfn.dev/gitfn/internal/wire"
)

// MaxMessage bounds the body of a message that is published, and of an answer for a response topic.
const MaxMessage = 1 << 20

// ErrMessageTooLarge refuses a body that exceeds MaxMessage.
var ErrMessageTooLarge = wire.Errorf(http.StatusRequestEntityTooLarge,
	"the message is larger than the limit of %d MiB; store the data elsewhere, and send its address",
	MaxMessage>>20)

// Message is a message in a topic of gitfn's own broker. The broker sets Position and Time.
type Message struct {
	Topic    string              `json:"topic"`
	Position string              `json:"position,omitempty"`
	Time     time.Time           `json:"time,omitzero"`
	Header   map[string][]string `json:"headers,omitempty"`
	Body     []byte              `json:"body"`
}

// Topics selects a set of topics. Previews, and on a cluster namespaces, each have their own.
type Topics struct {
	// Namespace matters only on a cluster. Under `gitfn up`, all namespaces share their topics.
	Namespace string
	// Channel names a preview's Channel. It is empty in production.
	Channel string
}

func (t Topics) path() string {
	return "/messages?" + url.Values{"namespace": {t.Namespace}, "channel": {t.Channel}}.Encode()
}

// Queue is the client of the queue, through which the other parts reach gitfn's own broker.
type Queue struct{ *wire.Client }

// ErrNoBroker is the error of every call if the operator has turned gitfn's own broker off.
var ErrNoBroker = wire.Errorf(http.StatusNotImplemented,
	"this installation has no broker of its own; set the chart's queue.replicas and nats.replicas to 1, or name yours in nats.external.servers")

// NoQueue is a client that always fails with ErrNoBroker. It makes no request, since an
// installation without a broker need not run the queue at all.
var NoQueue = Queue{&wire.Client{Transport: noBroker{}}}

type noBroker struct{}

func (noBroker) RoundTrip(*http.Request) (*http.Response, error) { return nil, ErrNoBroker }

// Publish returns once the message is on disk.
func (q Queue) Publish(ctx context.Context, to Topics, message Message) error {
	return q.Call(ctx, http.MethodPost, to.path(), message, nil)
}

// Read opens the Messages that a topic has now, as lines of JSON, oldest first.
func (q Queue) Read(ctx context.Context, from Topics, topic string) (io.ReadCloser, error) {
	return q.Open(ctx, from.path()+"&topic="+url.QueryEscape(topic))
}
