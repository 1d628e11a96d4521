package mirror

import (
	"context"
	"maps"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/reconciler/internal/bulk"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// pass notes whose writes fail, so that one Repository's trouble holds up no other.
type pass struct {
	state  *live.State
	failed sync.Map // Of *live.Channel.
}

// onBehalfOf returns a write whose failure counts against the given Channels.
func (p *pass) onBehalfOf(w bulk.Write, channels ...*live.Channel) bulk.Write {
	return func(ctx context.Context) (client.Object, error) {
		written, err := w(ctx)
		if err != nil {
			for _, channel := range channels {
				p.failed.Store(channel, true)
			}
		}
		return written, err
	}
}

// formerOwners returns the Channels that a leftover can be from. Its label has only a Repository's name.
func (p *pass) formerOwners(object client.Object) (channels []*live.Channel) {
	for _, channel := range p.state.Channels {
		labels, _ := metadata(channel.Repository.Name, &v1.Function{}, nil, nil)
		if labels[v1.RepositoryLabel] == object.GetLabels()[v1.RepositoryLabel] &&
			p.state.Grants.MayWrite(channel.Repository.Namespace, object.GetNamespace()) {
			channels = append(channels, channel)
		}
	}
	return channels
}

// advance records the sequences of the Channels that a pass has mirrored whole.
func (m *Mirror) advance(p *pass) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.sequences, func(name string, _ int64) bool { return p.state.Channels[name] == nil })
	for name, channel := range p.state.Channels {
		if _, failed := p.failed.Load(channel); !failed {
			m.sequences[name] = channel.Sequence
		}
	}
	close(m.advanced)
	m.advanced = make(chan struct{})
}
