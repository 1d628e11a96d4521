package queue

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"

	"gitfn.dev/gitfn/internal/disk"
	"gitfn.dev/gitfn/runtime/natsserver"
)

// startEmbedded starts a NATS server in this process, with no port. broken is called if one of its
// writes fails. A server that is returned with an error still has to be shut down.
func startEmbedded(dir string, log *slog.Logger, broken func(*server.Server)) (*server.Server, error) {
	// Do not start on a full disk. Recovering a stream needs to write, and the server treats a
	// stream that it cannot recover as missing.
	if err := disk.Check(dir); err != nil {
		return nil, err
	}
	if err := liftAgeLimit(dir); err != nil {
		return nil, fmt.Errorf("lift the topics' limit of age: %w", err)
	}
	s, err := server.NewServer(&server.Options{
		ServerName: "gitfn", DontListen: true, NoSigs: true, MaxPayload: natsserver.MaxPayload,
		// gitfn bounds each stream itself. One limit for all would let a few full functions stop
		// the others.
		JetStream: true, StoreDir: dir, SyncAlways: true, JetStreamMaxStore: 1 << 60,
		JetStreamMaxMemory: 1 << 20,
	})
	if err != nil {
		return nil, err
	}
	logger := &serverLog{log: log, broken: func() { go broken(s) }}
	s.SetLogger(logger, false, false)
	s.Start()
	if fatal := logger.fatal.Load(); fatal != nil {
		return s, *fatal
	} else if !s.ReadyForConnections(brokerTimeout) {
		return s, errors.New("it did not become ready")
	}
	return s, nil
}

// liftAgeLimit migrates a stream of topics that has JetStream's own limit of 7 days, which drops
// unread messages too. It edits the files, since the server enforces the limit as it starts,
// before it can be asked.
func liftAgeLimit(dir string) error {
	folder := filepath.Join(dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams",
		sharedTopics.stream)
	limited, err := os.ReadFile(filepath.Join(folder, server.JetStreamMetaFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	lifted := bytes.Replace(limited, []byte(`"max_age":604800000000000,`), []byte(`"max_age":0,`), 1)
	if bytes.Equal(lifted, limited) {
		return nil
	}
	key := sha256.Sum256([]byte(sharedTopics.stream))
	sum, _ := highwayhash.New64(key[:]) // It fails only for a key of another length.
	sum.Write(lifted)
	// The checksum goes first, so that the next start repeats both steps after a crash between
	// them.
	sumFile := filepath.Join(folder, server.JetStreamMetaFileSum)
	if err := disk.WriteFile(sumFile, fmt.Appendf(nil, "%x", sum.Sum(nil))); err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(folder, server.JetStreamMetaFile), lifted)
}

// serverLog passes on the server's errors, and keeps the one that ends its start.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[error]
	// broken is called when a write has failed. The server tells of that in no other way.
	broken func()
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Errorf(format, args...)))
}

func (l *serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.log.Warn("the embedded broker has trouble", "error", text)
	if strings.Contains(strings.ToLower(text), "critical write error") {
		l.broken()
	}
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.log.Debug("the embedded broker warns", "warning", fmt.Sprintf(format, args...))
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
