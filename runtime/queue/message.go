package queue

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/runtime/internal/trigger"
)

// These bound what one message or answer can pass on. With gitfn's own headers added, that is
// still within what the router and every runtime accept.
const (
	maxHeaders     = 64
	maxHeaderBytes = 32 << 10
	maxKey         = 1 << 10
)

const keyHeader = "X-Gitfn-Key"

// message is one of a topic, on any broker.
type message struct {
	topic string
	// position and stored tell the message from all others, even in a topic that was made anew.
	position string
	stored   time.Time
	// id is set only on a message that is retried from the list of failed work.
	id string
	// once, on a message to publish, lets a broker drop a repeat.
	once string

	// header has its names as they were written.
	header    map[string][]string
	key, body []byte
}

// id is the same on every delivery of m to this trigger.
func (d *delivery) id(m message) string {
	if m.id != "" {
		return m.id
	}
	sum := sha256.Sum256(fmt.Append(nil, d.handle.Key, " ", m.position, " ", m.stored.UnixNano()))
	return fmt.Sprintf("%x", sum[:16])
}

func (d *delivery) call(m message, contentType string) protocol.Request {
	header, dropped := passable(m.header)
	set := func(name, value string) {
		if value != "" && httpguts.ValidHeaderFieldValue(value) {
			header.Set(name, value)
		}
	}
	set("Content-Type", cmp.Or(contentType, header.Get("Content-Type"), "application/json"))
	set("X-Fission-MQTrigger-Topic", m.topic)
	set("X-Fission-MQTrigger-RespTopic", d.spec.ResponseTopic)
	set("X-Fission-MQTrigger-ErrorTopic", d.spec.ErrorTopic)
	set(protocol.RequestIDHeader, d.id(m))
	set("X-Gitfn-Position", m.position)
	if len(m.key) > maxKey {
		dropped++
	} else {
		set(keyHeader, url.PathEscape(string(m.key)))
	}
	if dropped > 0 {
		set("X-Gitfn-Dropped-Headers", strconv.Itoa(dropped))
	}
	return protocol.Request{Method: http.MethodPost, Path: "/", Header: header, Body: m.body}
}

// retriedMessage returns what a response needs of the message that some failed work was made from.
func retriedMessage(work protocol.Work) message {
	m := message{id: work.ID, header: work.Request.Header}
	if key, _ := url.PathUnescape(work.Request.Header.Get(keyHeader)); key != "" {
		m.key = []byte(key)
	}
	return m
}

func (d *delivery) response(m message, answer trigger.Answer) message {
	header, _ := passable(answer.Header)
	header.Del("Date")
	// Whoever reads the response topic stays in the producer's trace.
	if sent, _ := passable(m.header); header["Traceparent"] == nil {
		for _, name := range []string{"Traceparent", "Tracestate"} {
			if sent[name] != nil {
				header[name] = sent[name]
			}
		}
	}
	header.Set(protocol.RequestIDHeader, d.id(m))
	return message{once: d.id(m) + "-response", header: header, key: m.key, body: answer.Body}
}

// deadLetters returns the forms in which m can go to the error topic. Try them in order, until
// one is not too large.
func (d *delivery) deadLetters(m message, failure protocol.Failure) []message {
	// Not X-Gitfn-, since a function that reads the error topic should get these.
	why := map[string][]string{
		"Gitfn-Error":    {strings.Map(printable, failure.Error)},
		"Gitfn-Attempts": {strconv.Itoa(failure.Attempts)},
		"Gitfn-Trigger":  {d.handle.Key.String()},
		"Gitfn-Position": {m.position},
		"MessageSource":  {m.topic},
	}
	both := map[string][]string{}
	maps.Copy(both, m.header)
	maps.Copy(both, why)
	once := d.id(m) + "-error"
	return []message{
		{once: once, header: both, key: m.key, body: m.body},
		{header: m.header, key: m.key, body: m.body},
		{once: once, header: why},
	}
}

func printable(r rune) rune {
	if r < ' ' || r == 0x7f {
		return '?'
	}
	return r
}

// passable returns the headers that can go between a message and HTTP, and how many cannot.
func passable(from map[string][]string) (header http.Header, dropped int) {
	header = http.Header{}
	count, size := 0, 0
	for _, name := range slices.Sorted(maps.Keys(from)) {
		for _, value := range from[name] {
			length := len(name) + len(value)
			valid := httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value)
			fits := count < maxHeaders && size+length <= maxHeaderBytes
			if !valid || !fits || proxy.Reserved(name) || steersHTTP(name) {
				dropped++
				continue
			}
			count, size = count+1, size+length
			header.Add(name, value)
		}
	}
	return header, dropped
}

func steersHTTP(name string) bool {
	switch strings.ReplaceAll(strings.ToLower(name), "_", "-") {
	case "connection", "content-length", "expect", "host", "keep-alive", "proxy-connection", "te",
		"trailer", "transfer-encoding", "upgrade",
		"accept-encoding": // It would have the response topic get compressed answers.
		return true
	}
	return false
}
