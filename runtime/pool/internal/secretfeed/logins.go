package secretfeed

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/inputs"
)

// viewLag is how long poolmgr's view of the triggers gets to catch up with the queue consumer's.
const viewLag = 3 * time.Second

// BrokerLogin gives the queue consumer a Secret that a live trigger names, and no other.
func (f *Feed) BrokerLogin(r *http.Request, _ wire.None) (protocol.BrokerLogin, error) {
	secret := inputs.Name{Kind: inputs.Secret, Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	waiting, cancel := context.WithTimeout(r.Context(), viewLag)
	defer cancel()
	for !namesBrokerLogin(f.groups(), secret) {
		if !loop.Sleep(waiting, 50*time.Millisecond) {
			return protocol.BrokerLogin{}, wire.Errorf(http.StatusForbidden,
				"no live queue trigger names this Secret")
		}
	}
	data, err := f.secrets.Get(r.Context(), secret)
	if apierrors.IsNotFound(err) {
		return protocol.BrokerLogin{Missing: true}, nil
	}
	return protocol.BrokerLogin{Data: data}, err
}

func namesBrokerLogin(groups []*live.Group, secret inputs.Name) bool {
	for _, group := range groups {
		for _, trigger := range group.QueueTriggers {
			broker := trigger.Spec.Broker
			hasLogin := broker != nil && broker.SecretRef != nil
			if hasLogin && trigger.Namespace == secret.Namespace && broker.SecretRef.Name == secret.Name {
				return true
			}
		}
	}
	return false
}
