package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/wire"
)

const (
	// signOutsName names a ConfigMap in gitfn's namespace. Its keys are the fingerprints
	// of tokens, and its values their endedSessions as JSON.
	signOutsName = "gitfn-signed-out"
	// maxSignOuts bounds what one token can make gitfn remember.
	maxSignOuts = 100
	// signOutsTimeout bounds a call to the API server, during which other sessions wait.
	signOutsTimeout = 10 * time.Second
)

// endedSessions lists, by their expiry, the sessions of one token that were signed out.
type endedSessions struct {
	Each []int64 `json:"each"`
	// UpTo ends all that expire no later. It stands for those that Each had no room for.
	UpTo int64 `json:"upTo,omitempty"`
}

func (e endedSessions) has(expiry int64) bool {
	return expiry <= e.UpTo || slices.Contains(e.Each, expiry)
}

func (e endedSessions) with(expiry int64) endedSessions {
	now := time.Now().UnixNano()
	e.Each = slices.DeleteFunc(append(slices.Clone(e.Each), expiry), func(other int64) bool { return other < now })
	slices.Sort(e.Each)
	if len(e.Each) > maxSignOuts {
		e.UpTo, e.Each = max(e.UpTo, e.Each[0]), e.Each[1:]
	}
	return e
}

// signOuts knows which sessions were signed out before their expiry. It keeps them in the
// API server, so that they stay ended after a restart. Only the leading reconciler has
// one, so it reads them once. It is safe for concurrent use.
type signOuts struct {
	cluster *kube.Cluster

	mu sync.Mutex
	// ended is keyed by a token's fingerprint. It is nil until it has been read.
	ended map[string]endedSessions
	// open holds, for each request that is being served, the function that cuts it off.
	open map[*session]context.CancelFunc
}

// admit returns a context that ends when the session is signed out. If it already is, so has the context.
func (s *signOuts) admit(ctx context.Context, in session) (_ context.Context, release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended == nil {
		reading, cancel := context.WithTimeout(ctx, signOutsTimeout)
		defer cancel()
		if _, s.ended, err = s.read(reading); err != nil {
			return nil, nil, err
		}
		s.open = map[*session]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(ctx)
	if s.open[&in] = cancel; s.hasEnded(in) {
		cancel()
	}
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, &in)
	}, nil
}

// hasEnded needs the lock.
func (s *signOuts) hasEnded(in session) bool {
	return s.ended[wire.Fingerprint(in.token)].has(in.expiry)
}

// end returns once the sign-out is stored, and cuts off the session's open requests.
func (s *signOuts) end(ctx context.Context, in session) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A write that the browser does not wait for must still be noted here.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), signOutsTimeout)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, ended, err := s.read(ctx)
		if err != nil {
			return err
		}
		owner := wire.Fingerprint(in.token)
		ended[owner] = ended[owner].with(in.expiry)
		if err := s.write(ctx, stored, ended); err != nil {
			return err
		}
		s.ended = ended
		return nil
	})
	for open, cutOff := range s.open {
		if s.hasEnded(*open) {
			cutOff()
		}
	}
	return err
}

func (s *signOuts) read(ctx context.Context) (*corev1.ConfigMap, map[string]endedSessions, error) {
	stored, ended := &corev1.ConfigMap{}, map[string]endedSessions{}
	if err := s.cluster.Get(ctx, s.cluster.Key(signOutsName), stored); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	for owner, text := range stored.Data {
		var sessions endedSessions
		if err := json.Unmarshal([]byte(text), &sessions); err != nil {
			return nil, nil, fmt.Errorf("the ConfigMap %s is damaged; delete it: %w", signOutsName, err)
		}
		// Once the last has expired, there is nothing left to end.
		if slices.Max(append(sessions.Each, sessions.UpTo)) >= time.Now().UnixNano() {
			ended[owner] = sessions
		}
	}
	return stored, ended, nil
}

func (s *signOuts) write(ctx context.Context, stored *corev1.ConfigMap, ended map[string]endedSessions) error {
	stored.Namespace, stored.Name, stored.Data = s.cluster.Namespace, signOutsName, map[string]string{}
	for owner, sessions := range ended {
		text, _ := json.Marshal(sessions) // Numbers always encode.
		stored.Data[owner] = string(text)
	}
	if stored.ResourceVersion == "" {
		return s.cluster.Create(ctx, stored)
	}
	return s.cluster.Update(ctx, stored)
}
