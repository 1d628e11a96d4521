package queue

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
)

// redisBodyField is the field of a stream's entry that holds the message's body.
const redisBodyField = "body"

// redisStream is the redisSource of a trigger whose topics are streams.
type redisStream struct{ *redisBroker }

func (s redisStream) read(ctx context.Context, count int) ([]redis.XMessage, error) {
	return s.readGroup(ctx, count, redisBlock)
}

// acknowledge leaves the entry in the stream, which other groups may read too.
func (s redisStream) acknowledge(ctx context.Context, id string) error {
	return s.client.XAck(ctx, s.stream, s.group, id).Err()
}

func (redisStream) backlog(_ context.Context, group redis.XInfoGroup) (int64, error) {
	if group.Lag < 0 { // Redis loses count when unread entries are deleted.
		return unknown, nil
	}
	return group.Lag + group.Pending, nil
}

func (s redisStream) publish(ctx context.Context, topic string, m message) error {
	fields := []any{redisBodyField, m.body}
	for _, name := range slices.Sorted(maps.Keys(m.header)) {
		if name != redisBodyField {
			fields = append(fields, name, strings.Join(m.header[name], ", "))
		}
	}
	return s.client.XAdd(ctx, &redis.XAddArgs{Stream: topic, Values: fields}).Err()
}

// readRedisEntry takes the field "body" as the body, and the others as headers. An entry
// with no such field becomes a JSON object.
func readRedisEntry(topic string, entry redis.XMessage) message {
	// An ID starts with the time of its entry, so it needs no other.
	m := message{
		topic: topic, position: topic + ":" + entry.ID, stored: time.Unix(0, 0),
		header: map[string][]string{},
	}
	fields := map[string]string{}
	for name, value := range entry.Values {
		fields[name], _ = value.(string)
	}
	if body, hasBody := fields[redisBodyField]; hasBody {
		delete(fields, redisBodyField)
		for name, value := range fields {
			m.header[name] = []string{value}
		}
		m.body = []byte(body)
		return m
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		// JSON would replace the bytes that are not text.
		if value := fields[name]; !utf8.ValidString(value) {
			fields[name] = base64.StdEncoding.EncodeToString([]byte(value))
			m.header["Gitfn-Base64"] = append(m.header["Gitfn-Base64"], name)
		}
	}
	m.body, _ = json.Marshal(fields) // Strings always encode.
	return m
}
