package brokers

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/need"
)

func init() { logging.Disable() }

// Redis is a redis-server.
type Redis struct {
	// List makes its topics lists instead of streams.
	List bool
	// Client is the test's own connection.
	Client *redis.Client

	t            testing.TB
	dir, address string
	flags        []string
	stop         func()
}

// StartRedis starts a server with more flags. The test itself logs in as a user of its own.
func StartRedis(t testing.TB, flags ...string) *Redis {
	t.Helper()
	r := &Redis{t: t, dir: t.TempDir(), address: freeAddress(t), flags: flags}
	r.Client = redis.NewClient(&redis.Options{Addr: r.address, Username: "test", Password: "test", DialerRetries: 1, ReadTimeout: -1})
	t.Cleanup(func() { r.Client.Close() })
	r.Start()
	return r
}

// Start implements Broker.
func (r *Redis) Start() {
	r.t.Helper()
	host, port, _ := net.SplitHostPort(r.address)
	cmd := exec.Command(need.Tool(r.t, "redis-server"), append([]string{
		"--bind", host, "--port", port, "--protected-mode", "no", "--appendonly", "yes", "--save", "",
		"--user", "test", "on", ">test", "~*", "+@all",
	}, r.flags...)...)
	r.stop = startServer(r.t, cmd, r.dir, func() bool { return r.Client.DBSize(r.t.Context()).Err() == nil })
}

// Stop implements Broker.
func (r *Redis) Stop() { r.stop() }

// Spec implements Broker.
func (r *Redis) Spec() *v1.Broker {
	return &v1.Broker{Type: v1.Redis, Servers: []string{r.address}, List: r.List}
}

// Create implements Broker. Redis makes a key with its first message, so this only clears the name.
func (r *Redis) Create(topics ...string) {
	r.t.Helper()
	must(r.t, r.Client.Del(r.t.Context(), topics...).Err())
}

// Send implements Broker.
func (r *Redis) Send(topic string, messages ...Message) {
	r.t.Helper()
	ctx := context.Background()
	_, err := r.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, m := range messages {
			fields := []string{"body", m.Body}
			for name, values := range m.Header {
				fields = append(fields, name, values[0])
			}
			if r.List {
				pipe.RPush(ctx, topic, m.Body)
			} else {
				pipe.XAdd(ctx, &redis.XAddArgs{Stream: topic, Values: fields})
			}
		}
		return nil
	})
	must(r.t, err)
}

// Read implements Broker.
func (r *Redis) Read(topic string) (messages []Message) {
	r.t.Helper()
	if r.List {
		bodies, err := r.Client.LRange(r.t.Context(), topic, 0, -1).Result()
		must(r.t, err)
		for _, body := range bodies {
			messages = append(messages, Message{Body: body})
		}
		return messages
	}
	entries, err := r.Client.XRange(r.t.Context(), topic, "-", "+").Result()
	must(r.t, err)
	for _, entry := range entries {
		m := Message{fmt.Sprint(entry.Values["body"]), map[string][]string{}}
		delete(entry.Values, "body")
		for name, value := range entry.Values {
			m.Header[name] = []string{fmt.Sprint(value)}
		}
		messages = append(messages, m)
	}
	return messages
}
