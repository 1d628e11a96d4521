package pool

import (
	"net/http"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/pool/internal/policy"
)

// failures lists the serving functions whose last load failed.
func (m *manager) failures(*http.Request, wire.None) (failures []protocol.LoadFailure, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, v := range m.versions {
		if v.failure != nil && v.standing == policy.Serving {
			failures = append(failures, protocol.LoadFailure{
				Function: v.function.key, Message: v.failure.Error(),
			})
		}
	}
	return failures, nil
}
