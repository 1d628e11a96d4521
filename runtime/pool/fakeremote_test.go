package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/runtime/internal/backend"
)

// fakeRemote makes a fakeBackend's instances outlive poolmgr. The runtimes that are
// images get their variables at their start, and the image "slow" takes 10 minutes.
type fakeRemote struct {
	*fakeBackend
	// pods holds a *fakePod for each *fakeInstance.
	pods sync.Map
	// tamper, if set, changes what Adopt finds.
	tamper func(*backend.Found)
}

type fakePod struct {
	*fakeInstance
	leaving chan struct{}
	leave   func()
	// The rest is under the backend's lock.
	evicted, draining bool
	since             time.Time
}

func onCluster(t *testing.T, test func(w *rig)) {
	synctest.Test(t, func(t *testing.T) {
		w := newRig(t)
		w.remote = &fakeRemote{fakeBackend: w.backend}
		w.resume()
		test(w)
		w.stop()
		w.remote.pods.Range(func(i, _ any) bool {
			i.(*fakeInstance).exit("the test is over")
			return true
		})
	})
}

// resume starts a poolmgr, whose live view takes a moment.
func (w *rig) resume() {
	w.start()
	w.pass(time.Second)
	w.edit(func(*live.Channel) {})
	synctest.Wait()
}

func (*fakeRemote) Template(load backend.Load) backend.Template {
	spec := &load.Version.Spec
	template := backend.Template{Namespace: spec.Namespace, Runtime: spec.Runtime, Shape: fmt.Sprint(spec.Resources, spec.ImagePullSecrets)}
	if spec.Runtime.Image != "" {
		if template.Shape += fmt.Sprint(load.Env); len(spec.EnvFrom) > 0 {
			template.Stamp = load.Stamp
		}
	}
	return template
}

func (*fakeRemote) startTimeOf(template backend.Template) time.Duration {
	if template.Runtime.Image == "slow" {
		return 10 * time.Minute
	}
	return time.Second
}

func (r *fakeRemote) Start(ctx context.Context, template backend.Template) (backend.Instance, error) {
	if err := sleep(ctx, r.startTimeOf(template)); err != nil {
		return nil, err
	}
	started, err := r.fakeBackend.Start(ctx, template)
	if err != nil {
		return nil, err
	}
	p := &fakePod{fakeInstance: started.(*fakeInstance), leaving: make(chan struct{})}
	p.leave = sync.OnceFunc(func() { close(p.leaving) })
	go func() {
		<-p.done
		p.leave()
	}()
	r.pods.Store(p.fakeInstance, p)
	return p, nil
}

func (r *fakeRemote) pod(i *fakeInstance) *fakePod {
	p, _ := r.pods.Load(i)
	return p.(*fakePod)
}

func (r *fakeRemote) Adopt(context.Context) (found []backend.Found, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.instances {
		f := backend.Found{RemoteInstance: r.pod(i), Template: i.template, Stamp: i.load.Stamp, Draining: r.pod(i).draining}
		if f.Template.Stamp = ""; i.load.Version != nil {
			f.Version = i.load.Version.Name
		}
		if r.tamper != nil {
			r.tamper(&f)
		}
		found = append(found, f)
	}
	return found, nil
}

func (p *fakePod) locked(do func()) {
	p.backend.mu.Lock()
	defer p.backend.mu.Unlock()
	do()
}

func (p *fakePod) evict() {
	p.locked(func() { p.evicted = true })
	p.leave()
}

func (p *fakePod) Leaving() <-chan struct{} { return p.leaving }

func (p *fakePod) Evicted() (evicted bool) {
	p.locked(func() { evicted = p.evicted })
	return evicted
}

func (p *fakePod) Err() error {
	if p.Evicted() {
		return errors.New("the pod was evicted")
	}
	return p.fakeInstance.Err()
}

func (p *fakePod) Drain(ctx context.Context) {
	p.locked(func() { p.draining = true })
	p.fakeInstance.Drain(ctx)
}

func (p *fakePod) Resume(output io.Writer, since time.Time) {
	p.locked(func() { p.load.Output, p.since = output, since })
}
