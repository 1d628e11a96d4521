// Package leader lets one of a part's replicas act, and has the others pass their
// requests on to it.
//
// The holder of a Lease leads, and its identity says where it listens. A leader
// that cannot renew its Lease stops well before another can take it, and then
// stands again. A Seat is safe for concurrent use.
package leader

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/wire"
)

// A leader stops at most retryPeriod and renewDeadline after its last renewal,
// which leaves it the rest of leaseDuration to do so.
const (
	leaseDuration = 10 * time.Second
	renewDeadline = 6 * time.Second
	retryPeriod   = 500 * time.Millisecond
)

// Config describes one replica.
type Config struct {
	REST             *rest.Config
	Namespace, Lease string
	// Pod is the replica's name, and Address the HOST:PORT at which its Seat serves.
	Pod, Address string
	// Lead acts, and serves the listener, until its context ends. It is called once for each term.
	Lead func(context.Context, net.Listener) error
	// Standby is called whenever another replica is found to lead.
	Standby func()
	Log     *slog.Logger
}

// Seat is a replica's place in the election. As an http.Handler, it passes each
// request to the leader.
type Seat struct {
	config Config
	remote *http.Transport

	mu         sync.Mutex
	leadership *leadership
}

// leadership is the time for which one replica is known to lead, or none is.
type leadership struct {
	// address is empty while no leader is known.
	address   string
	own       bool
	transport http.RoundTripper
	// ctx ends when the next leadership begins.
	ctx context.Context
	end context.CancelFunc
}

// New returns a Seat that knows no leader yet.
func New(config Config) *Seat {
	s := &Seat{config: config, remote: wire.TCP()}
	// Each request dials anew. Only a failed dial shows that the leader has gone and
	// nothing was sent, so that the request can wait for the next leader.
	s.remote.DisableKeepAlives = true
	s.remote.ExpectContinueTimeout = leaderWait
	s.begin(&leadership{})
	return s
}

// Run stands for election until ctx ends or Lead fails. It then gives up the
// Lease, once Lead has returned.
func (s *Seat) Run(ctx context.Context) error {
	config := rest.CopyConfig(s.config.REST)
	// One slow call must not use up all the time for a renewal.
	config.QPS, config.Timeout = -1, renewDeadline/2
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: s.config.Namespace, Name: s.config.Lease},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: s.config.Pod + "@" + s.config.Address},
	}
	for ctx.Err() == nil && err == nil {
		err = s.stand(ctx, lock)
	}
	s.release(context.WithoutCancel(ctx), lock)
	return err
}

// stand waits for the Lease, and leads for one term.
func (s *Seat) stand(ctx context.Context, lock resourcelock.Interface) error {
	elected, changed := make(chan context.Context, 1), loop.NewSignal()
	// Not ReleaseOnCancel: it neither waits for the work to stop, nor stops it before
	// it has tried the API server again.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
			// These calls can arrive out of order, so their argument is ignored.
			OnNewLeader: func(string) { changed.Raise() },
		},
	})
	if err != nil {
		return err
	}
	// The renewals outlast ctx, until the work has stopped.
	electing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var election sync.WaitGroup
	election.Go(func() { elector.Run(electing) })
	defer election.Wait()
	defer stop()
	defer s.begin(&leadership{})
	for {
		select {
		case <-ctx.Done():
			return nil
		case term := <-elected:
			return s.lead(ctx, term)
		case <-changed:
			holder := elector.GetLeader()
			if _, address, _ := strings.Cut(holder, "@"); holder != lock.Identity() && address != "" {
				s.config.Log.Info("standing by", "leader", holder)
				s.begin(&leadership{address: address, transport: s.remote})
				s.config.Standby()
			}
		}
	}
}

func (s *Seat) lead(ctx, term context.Context) error {
	s.config.Log.Info("leading")
	term, cancel := context.WithCancel(term)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	listener, transport := wire.Pipe()
	defer transport.CloseIdleConnections()
	defer listener.Close()
	s.begin(&leadership{address: s.config.Address, own: true, transport: transport})
	err := s.config.Lead(term, listener)
	if term.Err() == nil {
		return err
	}
	if ctx.Err() == nil {
		s.config.Log.Warn("stopped leading, since the Lease could not be renewed; standing again")
	}
	return nil
}

// release spares the next leader the wait for the Lease to run out.
func (s *Seat) release(ctx context.Context, lock resourcelock.Interface) {
	record, _, err := lock.Get(ctx)
	if err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity = ""
		err = lock.Update(ctx, *record)
	}
	if err != nil {
		s.config.Log.Debug("the Lease is left to run out", "error", err)
	}
}

func (s *Seat) begin(next *leadership) {
	next.ctx, next.end = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leadership != nil {
		s.leadership.end()
	}
	s.leadership = next
}

func (s *Seat) current() *leadership {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leadership
}
