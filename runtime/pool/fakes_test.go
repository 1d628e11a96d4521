package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/inputs"
	"gitfn.dev/gitfn/runtime/internal/languages"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	startTime = 50 * time.Millisecond
	loadTime  = 5 * time.Millisecond
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fakeBackend's instances do what their variables say: LOAD and STOP are how long
// those take, FAIL is the error of the load, and CRASH is when they exit after it.
type fakeBackend struct {
	mu       sync.Mutex
	startErr error
	// brokenLoads is how many of the next loads fail through no fault of the code.
	brokenLoads int
	// starts counts attempts, and loads those that began.
	starts, loads, starting int
	instances               []*fakeInstance
	// The peaks are the most there ever were at once. peakQuiet leaves out
	// instances that had a request open a second after they were withdrawn.
	peakStarting, peakAlive, peakLoaded, peakQuiet int
}

type fakeInstance struct {
	backend  *fakeBackend
	id       string
	template backend.Template
	done     chan struct{}

	// The rest is under the backend's lock.
	load       backend.Load
	open       int
	longCall   bool
	primed     bool
	terminated bool
	err        error
}

func (b *fakeBackend) Warnings(spec *v1.FunctionVersionSpec) []string {
	if spec.Resources != nil {
		return []string{"resources are not enforced"}
	}
	return nil
}

func (b *fakeBackend) Start(ctx context.Context, template backend.Template) (backend.Instance, error) {
	b.mu.Lock()
	b.starts++
	id := fmt.Sprint("i", b.starts)
	b.starting++
	b.peakStarting = max(b.peakStarting, b.starting)
	err := b.startErr
	b.mu.Unlock()
	if err == nil {
		err = sleep(ctx, startTime)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.starting--; err != nil {
		return nil, err
	}
	i := &fakeInstance{backend: b, id: id, template: template, done: make(chan struct{})}
	b.instances = append(b.instances, i)
	b.peakAlive = max(b.peakAlive, len(b.instances))
	return i, nil
}

func (i *fakeInstance) Prime(context.Context) error {
	i.backend.mu.Lock()
	defer i.backend.mu.Unlock()
	i.primed = true
	return nil
}

// of returns the living instances of a version, or with "" the generic ones.
func (b *fakeBackend) of(version string) (instances []*fakeInstance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, i := range b.instances {
		if i.load.Version == nil && version == "" || i.load.Version != nil && i.load.Version.Name == version {
			instances = append(instances, i)
		}
	}
	return instances
}

// read returns one of the backend's counters.
func (b *fakeBackend) read(counter *int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *counter
}

func (b *fakeBackend) failStarts(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.startErr = err
}

// call is a request. It returns the instance's variable VALUE.
func (b *fakeBackend) call(instance protocol.Instance, d time.Duration) (string, error) {
	b.mu.Lock()
	index := slices.IndexFunc(b.instances, func(i *fakeInstance) bool { return i.id == instance.ID })
	if index < 0 {
		b.mu.Unlock()
		return "", errRefused
	}
	i := b.instances[index]
	if i.terminated {
		b.mu.Unlock()
		return "", errors.New("the request reached an instance after SIGTERM")
	}
	i.open++
	i.longCall = i.longCall || d > lingerAfter
	b.mu.Unlock()
	var err error
	select {
	case <-time.After(d):
	case <-i.done:
		err = errDied
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i.open--
	return i.load.Env["VALUE"], err
}

var errRefused, errDied = errors.New("connection refused"), errors.New("the instance died")

func (i *fakeInstance) Endpoint() protocol.Instance {
	return protocol.Instance{ID: i.id, Network: "unix", Address: "same for all"}
}

func (i *fakeInstance) Load(ctx context.Context, load backend.Load) error {
	b := i.backend
	b.mu.Lock()
	if i.load.Version != nil {
		panic("an instance was loaded twice")
	}
	i.load = load
	b.loads++
	loaded, quiet := 0, 0
	for _, other := range b.instances {
		if other.load.Version != nil {
			if loaded++; !other.longCall {
				quiet++
			}
		}
	}
	b.peakLoaded, b.peakQuiet = max(b.peakLoaded, loaded), max(b.peakQuiet, quiet)
	b.brokenLoads--
	broken := b.brokenLoads >= 0
	b.mu.Unlock()

	if broken {
		return errDied
	}
	if err := sleep(ctx, v1.Duration(load.Env["LOAD"]).Or(loadTime)); err != nil {
		return err
	}
	if text := load.Env["FAIL"]; text != "" {
		return wire.Reject("%s", text)
	}
	if text := load.Env["WARN"]; text != "" {
		load.Loaded(languages.Loaded{Warnings: []string{text}})
	}
	if load.Env["AHEAD"] != "" {
		load.Loaded(languages.Loaded{TakesAhead: true})
	}
	if load.Env["ASGI"] != "" {
		load.Loaded(languages.Loaded{Concurrency: 80})
	}
	if after := load.Env["CRASH"]; after != "" {
		time.AfterFunc(v1.Duration(after).Or(0), func() { i.exit("exit status 1") })
	}
	return nil
}

func (i *fakeInstance) loadedWith() backend.Load {
	i.backend.mu.Lock()
	defer i.backend.mu.Unlock()
	return i.load
}

func (i *fakeInstance) print(text string) { _, _ = io.WriteString(i.loadedWith().Output, text) }

func (*fakeInstance) AwaitBackground(context.Context) {}

func (i *fakeInstance) Drain(ctx context.Context) {
	for i.backend.read(&i.open) > 0 && sleep(ctx, 100*time.Millisecond) == nil { //nolint:revive // The condition does the waiting.
	}
}

func (i *fakeInstance) Stop(ctx context.Context) {
	i.backend.mu.Lock()
	i.terminated = true
	load, ended := i.load, i.err != nil
	i.backend.mu.Unlock()
	if ended {
		return
	}
	if sleep(ctx, v1.Duration(load.Env["STOP"]).Or(0)) != nil {
		i.exit("killed")
		return
	}
	if words := load.Env["LAST_WORDS"]; words != "" {
		i.print(words)
	}
	i.exit("terminated")
}

func (i *fakeInstance) exit(cause string) {
	b := i.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	if i.err == nil {
		i.err = errors.New(cause)
		b.instances = slices.DeleteFunc(b.instances, func(other *fakeInstance) bool { return other == i })
		close(i.done)
	}
}

func (i *fakeInstance) Done() <-chan struct{} { return i.done }

func (i *fakeInstance) Err() error {
	i.backend.mu.Lock()
	defer i.backend.mu.Unlock()
	return i.err
}

type fakeCluster struct {
	mu       sync.Mutex
	versions map[string]*v1.FunctionVersion
	data     map[inputs.Name]map[string][]byte
	changed  func(inputs.Name)
	// reads counts those of Secrets and ConfigMaps, whose answers take readTime to arrive.
	reads    int
	readTime time.Duration
}

func (c *fakeCluster) Watch(_ context.Context, changed func(inputs.Name)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = changed
	return nil
}

func (*fakeCluster) Warn(types.NamespacedName, string, string) {}

func (c *fakeCluster) Version(_ context.Context, name string) (*v1.FunctionVersion, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.versions[name] == nil {
		return nil, fmt.Errorf("no version %s", name)
	}
	return c.versions[name], nil
}

func (c *fakeCluster) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return c.get(ctx, inputs.Name{Kind: inputs.Secret, Namespace: namespace, Name: name})
}

func (c *fakeCluster) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return c.get(ctx, inputs.Name{Kind: inputs.ConfigMap, Namespace: namespace, Name: name})
}

func (c *fakeCluster) get(ctx context.Context, input inputs.Name) (map[string][]byte, error) {
	c.mu.Lock()
	c.reads++
	data, readTime := maps.Clone(c.data[input]), c.readTime
	c.mu.Unlock()
	if data == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: string(input.Kind)}, input.Name)
	}
	return data, sleep(ctx, readTime)
}

func (c *fakeCluster) readCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reads
}

// set gives a Secret or a ConfigMap keys and values, or with none deletes it.
func (c *fakeCluster) set(kind inputs.Kind, name string, pairs ...string) {
	input := inputs.Name{Kind: kind, Namespace: "default", Name: name}
	c.mu.Lock()
	delete(c.data, input)
	for pair := range slices.Chunk(pairs, 2) {
		if c.data[input] == nil {
			c.data[input] = map[string][]byte{}
		}
		c.data[input][pair[0]] = []byte(pair[1])
	}
	changed := c.changed
	c.mu.Unlock()
	changed(input)
}
