package queue

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// redisList is the redisSource of a trigger whose topics are lists, as Fission's are.
//
// A list forgets what is popped from it, so a crash would lose the message. Each one is
// therefore moved, in one step, to a stream of gitfn's own, and is deleted there when it is done.
type redisList struct{ *redisBroker }

// useList makes b read its topic as a list. All triggers on one list share its stream and group.
func (b *redisBroker) useList() {
	b.source, b.stream, b.group, b.latest = redisList{b}, b.topic+":gitfn", "gitfn", false
}

// moveToStream moves up to ARGV[1] messages from the list KEYS[1] to the stream KEYS[2].
// Each is popped only after it is added, so a refusal loses nothing. The LTRIM removes
// nothing: a Redis that is full lets a script add only if it has begun to write already.
const moveToStream = `
redis.call('LTRIM', KEYS[1], 0, -1)
for _, body in ipairs(redis.call('LRANGE', KEYS[1], 0, ARGV[1] - 1)) do
	redis.call('XADD', KEYS[2], '*', 'body', body)
	redis.call('LPOP', KEYS[1])
end
return 0`

func (l redisList) read(ctx context.Context, count int) ([]redis.XMessage, error) {
	// This comes first so that the stream never holds more than the replicas have slots for.
	if entries, err := l.readGroup(ctx, count, -1); err != nil || len(entries) > 0 {
		return entries, err
	}
	if length, err := l.client.LLen(ctx, l.topic).Result(); err != nil {
		return nil, err
	} else if length == 0 {
		// Moving the first message to where it is already is how Redis waits for one without
		// taking it.
		err := l.client.BLMove(ctx, l.topic, l.topic, "LEFT", "LEFT", redisBlock).Err()
		if errors.Is(err, redis.Nil) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	if err := l.client.Eval(ctx, moveToStream, []string{l.topic, l.stream}, count).Err(); err != nil {
		return nil, err
	}
	return l.readGroup(ctx, count, -1)
}

// acknowledge deletes first. If the second command is lost, Redis drops the missing entry by
// itself.
func (l redisList) acknowledge(ctx context.Context, id string) error {
	_, err := l.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.XDel(ctx, l.stream, id)
		pipe.XAck(ctx, l.stream, l.group, id)
		return nil
	})
	return err
}

func (l redisList) backlog(ctx context.Context, _ redis.XInfoGroup) (int64, error) {
	waiting, moved := l.client.LLen(ctx, l.topic), l.client.XLen(ctx, l.stream)
	return waiting.Val() + moved.Val(), errors.Join(waiting.Err(), moved.Err())
}

// publish writes only the body, since a list has no place for headers.
func (l redisList) publish(ctx context.Context, topic string, m message) error {
	return l.client.RPush(ctx, topic, m.body).Err()
}
