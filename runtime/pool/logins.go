package pool

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// viewLag is how long poolmgr's view of the triggers gets to catch up with the queue consumer's.
const viewLag = 3 * time.Second

// brokerLogin gives the queue consumer a Secret that a live trigger names, and no other.
func (m *manager) brokerLogin(r *http.Request, _ wire.None) (protocol.BrokerLogin, error) {
	secret := inputName{secretKind, r.PathValue("namespace"), r.PathValue("name")}
	waiting, cancel := context.WithTimeout(r.Context(), viewLag)
	defer cancel()
	for !namesBrokerLogin(m.currentState(), secret) {
		if !kube.Sleep(waiting, 50*time.Millisecond) {
			return protocol.BrokerLogin{}, wire.Errorf(http.StatusForbidden, "no live queue trigger names this Secret")
		}
	}
	data, err := m.inputs.get(r.Context(), secret)
	if apierrors.IsNotFound(err) {
		return protocol.BrokerLogin{Missing: true}, nil
	}
	return protocol.BrokerLogin{Data: data}, err
}

func (m *manager) currentState() *live.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func namesBrokerLogin(state *live.State, secret inputName) bool {
	for _, group := range allGroups(state) {
		for _, trigger := range group.QueueTriggers {
			broker := trigger.Spec.Broker
			if trigger.Namespace == secret.namespace && broker != nil && broker.SecretRef != nil && broker.SecretRef.Name == secret.name {
				return true
			}
		}
	}
	return false
}
