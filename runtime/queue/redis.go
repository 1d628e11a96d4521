package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"gitfn.dev/gitfn/internal/loop"
)

const (
	// redisConsumer is every replica's name in the group. An entry belongs to whoever keeps it
	// from going idle, so one name is enough, and no replica leaves a consumer behind.
	redisConsumer = "gitfn"
	// redisBlock is how long a read waits for entries. It cannot be cancelled.
	redisBlock = time.Second
	// redisPreviewPrefix starts the name of a preview's group.
	redisPreviewPrefix = "gitfn-preview:"
)

// quietRedis keeps the client from printing. Its errors reach the trigger's status instead.
var quietRedis = sync.OnceFunc(logging.Disable)

// redisBroker reads a stream through a consumer group.
type redisBroker struct {
	subscription
	client *redis.Client
	// stream is the topic, unless that is a list.
	stream string
	// source is what differs between streams and lists.
	source redisSource

	mu sync.Mutex
	// held has the IDs of the entries that are being delivered.
	held map[string]bool
}

// redisSource is how a kind of Redis key is read and written.
type redisSource interface {
	// read returns up to count entries that nobody has had yet. It waits redisBlock for the first.
	read(ctx context.Context, count int) ([]redis.XMessage, error)
	acknowledge(ctx context.Context, id string) error
	backlog(ctx context.Context, group redis.XInfoGroup) (int64, error)
	publish(ctx context.Context, topic string, m message) error
}

func dialRedis(ctx context.Context, l login, sub subscription, isList bool) (broker, error) {
	if isList && sub.preview {
		return nil, errors.New("a Redis list gives each message to one reader, " +
			"so a preview would take production's messages; it reads none")
	}
	quietRedis()
	server := l.servers[0]
	database, _ := strconv.Atoi(server.Path) // It is a number, or empty for 0.
	client := redis.NewClient(&redis.Options{
		Addr: server.HostPort, DB: database, Username: l.username, Password: l.password, Dialer: l.connect,
		// gitfn does its own retries, and has no use for what newer servers push.
		MaxRetries: -1, DialerRetries: 1, Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		ContextTimeoutEnabled:    true, ReadTimeout: brokerTimeout, PoolSize: 16,
	})
	b := &redisBroker{subscription: sub, client: client, stream: sub.topic, held: map[string]bool{}}
	b.source = redisStream{b}
	if isList {
		b.useList()
	} else if sub.preview {
		b.group = redisPreviewPrefix + sub.group
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	err := b.client.Ping(ctx).Err()
	if err != nil && !redis.IsPermissionError(err) {
		err = fmt.Errorf("cannot connect to Redis at %s: %w", server.HostPort, err)
	} else {
		err = b.join(ctx)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// join makes the group unless it exists. It looks first, because a Redis that is full refuses to
// try.
func (b *redisBroker) join(ctx context.Context) error {
	groups, err := b.client.XInfoGroups(ctx, b.stream).Result()
	switch missing := redis.HasErrorPrefix(err, "no such key"); {
	case missing && b.preview:
		// It would take the name from production, which may be about to use it for a list.
		return fmt.Errorf("the stream %s does not exist, and a preview creates none", b.stream)
	case err != nil && !missing:
		return b.explain(err)
	}
	b.deleteEndedPreviews(ctx, groups)
	if slices.ContainsFunc(groups, b.isOwn) {
		return nil
	}
	start := "0"
	if b.latest {
		start = "$"
	}
	err = b.client.XGroupCreateMkStream(ctx, b.stream, b.group, start).Err()
	if !redis.HasErrorPrefix(err, "BUSYGROUP") {
		return b.explain(err)
	}
	return nil // Another replica was first.
}

func (b *redisBroker) isOwn(group redis.XInfoGroup) bool { return group.Name == b.group }

// deleteEndedPreviews deletes the groups of previews that have long been idle, since Redis
// cannot expire a group. If it fails, the next connection tries again.
func (b *redisBroker) deleteEndedPreviews(ctx context.Context, groups []redis.XInfoGroup) {
	for _, group := range groups {
		if !strings.HasPrefix(group.Name, redisPreviewPrefix) || b.isOwn(group) {
			continue
		}
		consumers := b.client.XInfoConsumers(ctx, b.stream, group.Name).Val()
		if len(consumers) == 1 && consumers[0].Idle > redisPreviewLife {
			b.client.XGroupDestroy(ctx, b.stream, group.Name)
		}
	}
}

// redisPreviewLife is a variable for the tests.
var redisPreviewLife = previewLife

func (b *redisBroker) explain(err error) error {
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		return fmt.Errorf(
			"the Redis key %s is of another type; it must be a stream, or with broker.list a list",
			b.topic)
	}
	return wrap("read "+b.topic+" from Redis", err)
}

func (b *redisBroker) check(ctx context.Context) (int64, error) {
	groups, err := b.client.XInfoGroups(ctx, b.stream).Result()
	if _, isAnswer := errors.AsType[redis.Error](err); err != nil && !isAnswer {
		return 0, fmt.Errorf("the connection to Redis is down: %w", err)
	}
	at := slices.IndexFunc(groups, b.isOwn)
	if at < 0 {
		return 0, fmt.Errorf(
			"%w; %w", cmp.Or(b.explain(err), errors.New("the consumer group is gone")), errLost)
	}
	if b.preview {
		// Keep the consumer from looking idle to deleteEndedPreviews. Before Redis 7.2, a read
		// that finds nothing new does not reset the idle time, but a read of past entries does.
		b.client.XReadGroup(ctx, &redis.XReadGroupArgs{
			Group: b.group, Consumer: redisConsumer,
			Streams: []string{b.stream, "18446744073709551615-0"}, Block: -1,
		})
	}
	backlog, err := b.source.backlog(ctx, groups[at])
	return backlog, b.explain(err)
}

func (b *redisBroker) consume(ctx context.Context, d *delivery) {
	// Entries must stay this replica's while their calls end.
	defer loop.Background(context.WithoutCancel(ctx), b.keepHeld)()
	var held sync.WaitGroup
	defer held.Wait()
	abandoned := redisScan{redisBroker: b}
	// Ask for no more entries than there are slots, so that other replicas get the rest.
	loop.Repeat(ctx, maxPause, func() error {
		slots := d.takeSlots(ctx, d.concurrency)
		if slots == 0 {
			return ctx.Err()
		}
		entries, err := abandoned.claim(ctx, slots)
		if err == nil && len(entries) == 0 {
			entries, err = b.source.read(ctx, slots)
		}
		for _, entry := range entries {
			if b.take(entry.ID) {
				slots--
				held.Go(func() { b.hold(ctx, d, entry) })
			}
		}
		d.slots.Release(int64(slots))
		if ctx.Err() != nil {
			err = nil
		}
		d.note(reading, b.explain(err))
		return err
	})
}

// redisScan goes through the entries that were read and not acknowledged, at most once a second.
type redisScan struct {
	*redisBroker
	cursor string
	due    time.Time
}

// claim returns entries that their reader has given back, or has not renewed for ackWait.
func (s *redisScan) claim(ctx context.Context, count int) ([]redis.XMessage, error) {
	for time.Now().After(s.due) {
		entries, next, err := s.client.XAutoClaim(ctx, &redis.XAutoClaimArgs{
			Stream: s.stream, Group: s.group, Consumer: redisConsumer, MinIdle: ackWait,
			Start: cmp.Or(s.cursor, "0-0"), Count: int64(count),
		}).Result()
		if s.cursor = next; next == "0-0" {
			s.due = time.Now().Add(time.Second)
		}
		if err != nil || len(entries) > 0 {
			return entries, err
		}
	}
	return nil, nil
}

// take reports whether an entry is new here. After an outage, a replica can claim its own.
func (b *redisBroker) take(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	isNew := !b.held[id]
	b.held[id] = true
	return isNew
}

// hold delivers an entry, and then acknowledges it or gives it back. If the server misses that,
// the entry is repeated at worst.
func (b *redisBroker) hold(ctx context.Context, d *delivery, entry redis.XMessage) {
	finished := d.deliver(ctx, readRedisEntry(b.topic, entry))
	b.mu.Lock()
	delete(b.held, entry.ID)
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxPause)
	defer cancel()
	if finished {
		d.note(committing, wrap("acknowledge to Redis", b.source.acknowledge(ctx, entry.ID)))
	} else {
		b.setIdle(ctx, ackWait, entry.ID) // For whoever comes next.
	}
}

// keepHeld renews the entries that are being delivered, so that no other replica claims them.
func (b *redisBroker) keepHeld(ctx context.Context) {
	for loop.Sleep(ctx, ackWait/4) {
		b.mu.Lock()
		ids := slices.Collect(maps.Keys(b.held))
		b.mu.Unlock()
		if len(ids) > 0 {
			b.setIdle(ctx, 0, ids...)
		}
	}
}

// setIdle sets how long entries count as untouched. The client's XClaim has no such option.
func (b *redisBroker) setIdle(ctx context.Context, idle time.Duration, ids ...string) {
	command := []any{"XCLAIM", b.stream, b.group, redisConsumer, 0}
	for _, id := range ids {
		command = append(command, id)
	}
	b.client.Do(ctx, append(command, "IDLE", idle.Milliseconds(), "JUSTID")...)
}

// readGroup waits for block, or not at all if that is negative.
func (b *redisBroker) readGroup(
	ctx context.Context, count int, block time.Duration,
) ([]redis.XMessage, error) {
	streams, err := b.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: b.group, Consumer: redisConsumer, Streams: []string{b.stream, ">"},
		Count: int64(count), Block: block,
	}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return streams[0].Messages, nil
}

func (b *redisBroker) publish(ctx context.Context, topic string, m message) error {
	return b.source.publish(ctx, topic, m)
}

func (b *redisBroker) close() { _ = b.client.Close() }
