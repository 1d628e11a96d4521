package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"

	"gitfn.dev/gitfn/internal/disk"
)

func init() {
	// etcd reserves two log segments on disk even when it is empty. By default each has 64 MB.
	wal.SegmentSizeBytes = 8 << 20
}

// etcd is a one-member cluster with no listener. Its client calls it directly.
type etcd struct {
	server *embed.Etcd
	client *kubernetes.Client
}

func etcdConfig(dir string, log *slog.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(etcdLogger(log))
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil

	// There is no peer to send heartbeats to, so frequent ticks would only waste power. Writes
	// are durable once they are in the log, so the database file can be written less often too.
	cfg.TickMs, cfg.ElectionMs = 1000, 5000
	cfg.BackendBatchInterval = time.Second

	// The log entries since the last snapshot are held in memory, and replayed at a start.
	// SnapshotCatchUpEntries must exceed SnapshotCount: etcd drops older entries while it
	// replays, and raft panics if the first election needs one of them.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 400, 1000
	cfg.MaxWalFiles, cfg.MaxSnapFiles = 2, 2

	// The database file is mapped into memory, so history is kept short. Watches
	// get bookmarks well within it, and so can resume without listing again.
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1m"
	cfg.WatchProgressNotifyInterval = 20 * time.Second
	cfg.QuotaBackendBytes = 2 << 30
	cfg.BootstrapDefragThresholdMegabytes = 8
	return cfg
}

func startEtcd(ctx context.Context, dir string, log *slog.Logger) (*etcd, error) {
	// etcd cannot recover from a kill before it has recorded its own membership.
	// Nothing is stored by then, so a marker file records an unfinished first start, and the
	// next start begins from scratch.
	if unfinished := dir + ".unfinished"; !exists(dir) || exists(unfinished) {
		err := errors.Join(disk.WriteFile(unfinished, nil), os.RemoveAll(dir))
		if err == nil {
			err = createEtcd(ctx, etcdConfig(dir, log))
		}
		if err == nil {
			err = errors.Join(os.RemoveAll(unfinished), disk.SyncDir(filepath.Dir(dir)))
		}
		if err != nil {
			return nil, err
		}
	}
	return runEtcd(ctx, etcdConfig(dir, log))
}

// createEtcd makes an empty database that has a snapshot. etcd always drops the log's first
// entry while it replays. Without a snapshot to start from, a later start's election could
// look for that entry, and panic.
func createEtcd(ctx context.Context, cfg *embed.Config) error {
	cfg.SnapshotCount = 1
	e, err := runEtcd(ctx, cfg)
	if err == nil {
		e.close()
	}
	return err
}

// runEtcd returns once the database takes writes.
func runEtcd(ctx context.Context, cfg *embed.Config) (*etcd, error) {
	server, err := openEtcd(cfg)
	if err != nil {
		return nil, err
	}
	e := &etcd{server: server, client: &kubernetes.Client{Client: v3client.New(server.Server)}}
	guard := &diskGuard{file: datadir.ToBackendFileName(cfg.Dir), size: server.Server.Backend().Size}
	guard.wrap(e.client)
	if err = e.lead(ctx); err == nil {
		// A database that was full stays read-only until its alarm is cleared, even if it has
		// space.
		_, err = e.client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// openEtcd gives an error for a damaged file, where etcd itself would panic.
func openEtcd(cfg *embed.Config) (server *embed.Etcd, err error) {
	const fix = "restore the data directory from a backup, or start with a new one"
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v; %s", cause, fix)
		}
	}()
	// etcd opens this file on another goroutine, out of the reach of recover.
	if path := datadir.ToBackendFileName(cfg.Dir); exists(path) {
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: 5 * time.Second})
		if err == nil {
			err = db.Close()
		}
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, fix)
		}
	}
	return embed.StartEtcd(cfg)
}

// lead calls the election at once. Left alone, the one member would first wait
// several ticks for a leader.
func (e *etcd) lead(ctx context.Context) error {
	server := e.server.Server
	self := uint64(server.MemberID())
	return await(ctx, func() bool {
		select {
		case <-server.ReadyNotify():
			return true
		default:
			// etcd ignores this message until it has replayed the log, and once it has a leader.
			_ = server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self})
			return false
		}
	})
}

func (e *etcd) close() {
	_ = e.client.Close() // A client without a connection reports its own cancellation.
	e.server.Close()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, os.ErrNotExist)
}
