package queue

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/brokers"
	"gitfn.dev/gitfn/test/support/need"
)

func init() { redisPreviewLife = 3 * time.Second }

func TestRedisLoginsRotate(t *testing.T) {
	t.Parallel()
	cert, key, _ := certificate()
	file, port, w := filepath.Join(t.TempDir(), "pem"), need.Port(t), newRig(t)
	w.must(os.WriteFile(file, []byte(cert+key), 0o600))
	b := brokers.StartRedis(t, "--requirepass", "one", "--user", "ada", "on", ">two", "~in", "+@stream",
		"--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file)
	plain, secure := b.Spec().Servers[0], net.JoinHostPort(need.Host(), port)
	host, plainPort, _ := net.SplitHostPort(plain)
	w.push(spec{Broker: &v1.Broker{Type: v1.Redis, SecretRef: &v1.SecretReference{Name: "login"}}})
	w.start()
	w.wantOut("NOAUTH", map[string]string{"address": plain})
	w.wantOut("WRONGPASS", map[string]string{"url": "redis://:hunter2@" + plain})
	w.wantIn(b, map[string]string{"ADDRESS": plain, "PASSWORD_FROM_ENV": "one"})
	w.wantOut("out of range", map[string]string{"url": "redis://:one@" + plain + "/99"})
	w.wantIn(b, map[string]string{"host": host, "port": plainPort, "username": "ada", "password": "two"})
	w.wantOut("unknown authority", map[string]string{"url": "rediss://ada:hunter2@" + secure})
	w.wantIn(b, map[string]string{"url": "rediss://ada:two@" + secure + "/0", "ca": cert, "cert": cert, "key": key})
}

func TestRedisEntryWithNoBodyIsJSON(t *testing.T) {
	m := readRedisEntry("in", redis.XMessage{ID: "1-2", Values: map[string]any{"item": "tea", "raw": "\xff\x00"}})
	if got := fmt.Sprint(m.position, " ", string(m.body), " ", m.header); got != `in:1-2 {"item":"tea","raw":"/wA="} map[Gitfn-Base64:[raw]]` {
		t.Errorf("the message is %s", got)
	}
}

func TestRedisEntryStaysWithItsReaderUntilThatIsGone(t *testing.T) {
	t.Parallel()
	b, w := brokers.StartRedis(t), newRig(t)
	broker := b.Spec()
	broker.Group = "ours"
	w.must(b.Client.XGroupCreateMkStream(t.Context(), "in", "ours", "0").Err())
	answer := make(chan struct{})
	defer close(answer)
	w.answer(func(_ http.ResponseWriter, c call) {
		if c.body == "slow" {
			<-answer
		}
	})
	b.Send("in", brokers.Message{Body: "slow"})
	w.push(spec{Broker: broker, Concurrency: new(int32(1))})
	w.start()
	w.await("slow", 1)

	// This reader takes a later entry and never answers. By the time that comes again, so would the slow one.
	b.Send("in", brokers.Message{Body: "abandoned"})
	w.must(b.Client.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: "ours", Consumer: "gone", Streams: []string{"in", ">"}}).Err())
	w.start()
	w.until("an entry is claimed", func() bool { return len(w.received("")) > 1 })
	if calls := w.received(""); calls[1].body != "abandoned" {
		t.Errorf("the calls were %v", calls)
	}
}

func TestRedisForgetsOnlyPreviewsThatHaveEnded(t *testing.T) {
	t.Parallel()
	b, w := brokers.StartRedis(t), newRig(t)
	b.Send("in", brokers.Message{Body: "past"})
	groups := func() []redis.XInfoGroup { return got(b.Client.XInfoGroups(t.Context(), "in").Result()) }
	w.push(spec{Broker: b.Spec()}, "quiet", "ended")
	w.start()
	w.until("all three read", func() bool {
		return len(slices.DeleteFunc(groups(), func(g redis.XInfoGroup) bool { return g.Consumers == 0 })) == 3
	})
	w.push(spec{Broker: b.Spec()}, "quiet")
	w.until("a new connection deletes a group", func() bool {
		got(dial(t.Context(), b.Spec(), got(readLogin(b.Spec(), nil)), subscription{topic: "in", group: named("shop", "orders").group(spec{Topic: "in"})})).close()
		return len(groups()) < 3
	})
	if left := fmt.Sprint(groups()); len(groups()) != 2 || !strings.Contains(left, "quiet") {
		t.Errorf("the groups are %s", left)
	}
}

func TestRedisListIsDrainedEvenWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	b, w := brokers.StartRedis(t), newRig(t)
	b.Send("in", brokers.Message{Body: "in a stream"})
	b.List = true
	w.push(spec{Broker: b.Spec()})
	stop := w.start()
	w.awaitProblem("is of another type")
	stop()

	b.Create("in")
	b.Send("in", numbered("m", 50)...)
	w.must(b.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	w.start()
	w.await("m", 50)
	w.until("nothing is left", func() bool { return b.Client.XLen(t.Context(), "in:gitfn").Val() == 0 && len(b.Read("in")) == 0 })
}

func TestRedisListLosesNothingToAPreview(t *testing.T) {
	t.Parallel()
	b := brokers.StartRedis(t)
	b.List = true
	newRig(t).wantPreviewTakesNothing(b)
}
