package queue

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/runtime/internal/trigger"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// brokerTimeout bounds one request to a broker or to the API server.
	brokerTimeout = 10 * time.Second
	// maxPause bounds the wait before another try of what is not the function's fault.
	maxPause = 5 * time.Second
)

// checkInterval is how often a worker looks at its broker and its Secret.
var checkInterval = 5 * time.Second

// worker looks after one trigger.
type worker struct {
	*queue
	handle *trigger.Handle[*v1.MessageQueueTrigger]
	// current is nil between sessions.
	current atomic.Pointer[delivery]

	mu sync.Mutex
	// problems is keyed by what is being tried, so that one's success does not hide another's
	// failure.
	problems map[string]string
}

func (q *queue) newWorker(handle *trigger.Handle[*v1.MessageQueueTrigger]) *worker {
	return &worker{queue: q, handle: handle, problems: map[string]string{}}
}

// Run implements trigger.Worker. The position stays on the broker, for a trigger that comes back.
func (w *worker) Run(ctx context.Context) {
	defer func() {
		w.messages.DeletePartialMatch(w.labels())
		w.retries.DeletePartialMatch(w.labels())
		w.held.DeletePartialMatch(w.labels())
		w.backlog.DeletePartialMatch(w.labels())
	}()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loop.Reconcile(ctx, w.handle.Changed, maxPause, func() error {
		t, live := w.handle.Trigger()
		if !live {
			stop()
			return nil
		}
		err := w.session(ctx, t.Spec)
		w.forget()
		if err == nil {
			w.handle.Changed.Raise() // The session has taken the signal, and the next is due at once.
		} else if ctx.Err() == nil {
			w.connected(t.Spec, err)
		}
		return err
	})
}

// session consumes over one connection. It returns nil once ctx has ended, or the
// trigger or its Secret has changed in a way that needs another.
func (w *worker) session(ctx context.Context, spec v1.MessageQueueTriggerSpec) error {
	secret, err := w.readSecret(ctx, spec.Broker)
	if err != nil {
		return err
	}
	b, err := w.connect(ctx, spec, secret)
	if err != nil {
		return err
	}
	defer b.close()
	defer w.backlog.Delete(w.labels())
	d := w.newDelivery(spec, b)
	w.current.Store(d)
	defer w.current.Store(nil)
	defer loop.Background(ctx, func(ctx context.Context) { b.consume(ctx, d) })()

	for {
		checking, cancel := context.WithTimeout(ctx, brokerTimeout)
		backlog, err := b.check(checking)
		cancel()
		if err == nil && backlog != unknown {
			w.backlog.With(w.labels()).Set(float64(backlog))
		} else {
			w.backlog.Delete(w.labels())
		}
		if ctx.Err() != nil || errors.Is(err, errLost) {
			return err
		}
		w.connected(spec, err)
		select {
		case <-ctx.Done():
			return nil
		case <-w.handle.Changed:
		case <-time.After(checkInterval):
		}
		if t, live := w.handle.Trigger(); !live || !sameSession(t.Spec, spec) {
			return nil
		}
		// An outage of the API server stops nothing.
		if now, err := w.readSecret(ctx, spec.Broker); errors.Is(err, errNoSecret) {
			return err
		} else if err == nil && !reflect.DeepEqual(now, secret) {
			return nil
		}
	}
}

// connected reports how reaching a spec's broker went.
func (w *worker) connected(spec v1.MessageQueueTriggerSpec, err error) {
	w.note(connecting, err)
	w.handle.Started(func(t *v1.MessageQueueTrigger) bool { return sameSession(t.Spec, spec) })
}

// sameSession reports whether two specs can share a connection. It ignores the fields that are
// read again for each call.
func sameSession(a, b v1.MessageQueueTriggerSpec) bool {
	a.FunctionRef, a.Retries, a.ContentType = b.FunctionRef, b.Retries, b.ContentType
	return reflect.DeepEqual(a, b)
}

var errNoSecret = errors.New("does not exist")

func (w *worker) readSecret(ctx context.Context, b *v1.Broker) (map[string][]byte, error) {
	if b == nil || b.SecretRef == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	name := b.SecretRef.Name
	data, err := w.secrets.Secret(ctx, w.handle.Key.Namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the Secret %s %w; run `gitfn secret set %[1]s KEY`", name, errNoSecret)
	} else if err != nil {
		return nil, fmt.Errorf("read the Secret %s: %w", name, err)
	}
	return data, nil
}

func (w *worker) connect(
	ctx context.Context, spec v1.MessageQueueTriggerSpec, secret map[string][]byte,
) (broker, error) {
	// A preview starts at the newest message, since production has handled the earlier ones.
	sub := subscription{
		topic: spec.Topic, group: w.group(spec),
		latest: spec.StartAt == v1.Latest || w.handle.InPreview, preview: w.handle.InPreview,
	}
	if spec.Broker == nil {
		return w.own.subscribe(ctx, w.handle.Target().Owner, sub, spec.StartAt)
	}
	login, err := readLogin(spec.Broker, secret)
	if err != nil {
		return nil, fmt.Errorf("the Secret %s %w", spec.Broker.SecretRef.Name, err)
	}
	if w.dialer != nil {
		login.dialer = w.dialer(w.handle.Key.Namespace)
	}
	return dial(ctx, spec.Broker, login, sub)
}

// group returns the name under which the broker keeps the trigger's position. It must never
// change for a trigger and topic, or the topic would be read again.
func (w *worker) group(spec v1.MessageQueueTriggerSpec) string {
	if spec.Broker != nil && spec.Broker.Group != "" && !w.handle.InPreview {
		return spec.Broker.Group
	}
	return defaultGroup(w.handle.Key, spec.Topic)
}

func defaultGroup(key types.NamespacedName, topic string) string {
	readable := strings.NewReplacer(".", "-", "@", "-", "/", "-").Replace(key.String())
	sum := sha256.Sum256([]byte(key.String() + " " + topic))
	return fmt.Sprintf("gitfn-%.40s-%x", readable, sum[:8])
}

func (w *worker) labels() prometheus.Labels {
	return prometheus.Labels{"namespace": w.handle.Key.Namespace, "trigger": w.handle.Key.Name}
}

// These are the activities whose problems a worker notes. Writing to a topic is noted as "topic
// NAME".
const (
	connecting = "broker"
	reading    = "reading"
	committing = "saving the position"
	calling    = "function"
	keeping    = "keeping what has failed"
)

// note records how something went, and reports all that is failing.
func (w *worker) note(what string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, failing := w.problems[what]
	if err != nil {
		w.problems[what] = err.Error()
		if !failing {
			w.log.Warn("a queue trigger is held up, and will keep trying",
				"trigger", w.handle.Key, "error", err)
		}
	} else if delete(w.problems, what); !failing && what != connecting {
		return // A good connection is always reported, to clear what an earlier process left.
	}
	w.handle.Report(strings.Join(slices.Compact(slices.Sorted(maps.Values(w.problems))), "\n"))
}

// forget drops the problems of a session that has ended.
func (w *worker) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.problems, func(what, _ string) bool { return what != connecting })
}
