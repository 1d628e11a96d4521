package serve

import (
	"cmp"
	"context"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/natsserver"
)

// serveNATS runs gitfn's own broker. Of the tokens that the parts have for it, it
// takes only the queue's.
func (r *replica) serveNATS(ctx context.Context) error {
	return natsserver.Run(ctx, natsserver.Config{
		Name: r.pod, Dir: cmp.Or(r.Data, "/data"),
		Listen: r.InternalListen, Token: wire.CallerToken(r.credentials.Key, protocol.QueuePart),
		Peers: r.Peers, PeerListen: r.PeerListen, PeerPassword: wire.Derive(r.credentials.Key, "peers"),
		Ready: r.setReady, Log: r.log,
	})
}
