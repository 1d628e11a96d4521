package controlplane

import (
	"context"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/disk"
)

// headroom is the disk space reserved beyond the end of the database file. etcd writes that file
// up to a second after its log, which is too late to refuse the write.
const headroom = 8 << 20

// startBytes is the disk space that a start can need, for two segments of the log. With less,
// etcd panics, or reports that its log is damaged.
const startBytes = 16 << 20

// diskGuard refuses writes while the disk is nearly full. etcd would end the process on a failed
// write, whereas functions can go on serving without any writes.
type diskGuard struct {
	// file is the database, and size returns how much of it is in use.
	file string
	size func() int64

	mu       sync.Mutex
	reserved int64
}

func (g *diskGuard) check() error {
	if err := disk.Check(g.file); err != nil {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if size := g.size(); size+headroom/2 > g.reserved {
		g.reserved = size + headroom
		reserve(g.file, g.reserved)
	}
	return nil
}

// wrap makes the client run the check before each kind of write that the API server makes.
func (g *diskGuard) wrap(client *kubernetes.Client) {
	client.Kubernetes, client.Lease = guardedKeys{client, g}, guardedLeases{client.Lease, g}
}

type guardedKeys struct {
	kubernetes.Interface
	guard *diskGuard
}

func (g guardedKeys) OptimisticPut(
	ctx context.Context, key string, value []byte, revision int64, options kubernetes.PutOptions,
) (kubernetes.PutResponse, error) {
	if err := g.guard.check(); err != nil {
		return kubernetes.PutResponse{}, err
	}
	return g.Interface.OptimisticPut(ctx, key, value, revision, options)
}

func (g guardedKeys) OptimisticDelete(
	ctx context.Context, key string, revision int64, options kubernetes.DeleteOptions,
) (kubernetes.DeleteResponse, error) {
	if err := g.guard.check(); err != nil {
		return kubernetes.DeleteResponse{}, err
	}
	return g.Interface.OptimisticDelete(ctx, key, revision, options)
}

type guardedLeases struct {
	clientv3.Lease
	guard *diskGuard
}

func (g guardedLeases) Grant(ctx context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	if err := g.guard.check(); err != nil {
		return nil, err
	}
	return g.Lease.Grant(ctx, ttl)
}
