// Package natsserver runs the NATS server that is gitfn's own broker on a cluster.
//
// It is nats-server as a library, so an installation needs no image but gitfn's. One server
// stands alone, and several form a JetStream cluster. Each syncs every write to its disk.
package natsserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"gitfn.dev/gitfn/internal/loop"
)

// MaxPayload is above gitfn's own limit on a message, so that failed work from a broker with
// larger messages can be retried.
const MaxPayload = 8 << 20

// Config is what Run needs.
type Config struct {
	// Name tells the server from its peers, and must stay the same across restarts.
	Name string
	// Dir holds its files.
	Dir string
	// MaxBytes bounds its messages. Default: three quarters of Dir's volume, since deleting one
	// needs disk space too.
	MaxBytes int64
	// Listen is the address for clients, who must send Token.
	Listen, Token string
	// Peers lists the PeerListen address of every server, this one included. Without any, it
	// stands alone.
	Peers []string
	// PeerListen is the address for the other servers, who must send PeerPassword.
	PeerListen, PeerPassword string
	// Ready is called once the server has its streams, and has caught up with its peers.
	Ready func()
	Log   *slog.Logger
}

// Run serves until ctx ends. It returns an error if a write fails: JetStream
// then refuses all later ones, and only a new start recovers it.
func Run(ctx context.Context, cfg Config) error {
	if err := checkDir(cfg.Dir, len(cfg.Peers) > 0); err != nil {
		return err
	}
	options, err := cfg.options()
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.SetLogger(logger{cfg.Log, fail}, false, false)
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()

	for s.Healthz(nil).Error != "" && running.Err() == nil {
		loop.Sleep(running, 100*time.Millisecond)
	}
	if running.Err() == nil {
		if err := cfg.limit(s.GlobalAccount()); err != nil {
			return err
		}
		cfg.Ready()
	}
	for loop.Sleep(running, time.Second) {
		if !s.JetStreamEnabled() {
			fail(errors.New("JetStream has turned itself off; check that the volume has room"))
		}
	}
	if ctx.Err() == nil {
		return context.Cause(running)
	}
	if len(cfg.Peers) > 0 {
		s.LameDuckShutdown() // It hands its streams to the others first, so that they need no election.
	}
	return nil
}

// limit sets MaxBytes on the account and not on the server, because a client can ask only how
// full its account is.
func (cfg Config) limit(account *server.Account) error {
	var volume syscall.Statfs_t
	if err := syscall.Statfs(cfg.Dir, &volume); err != nil {
		return fmt.Errorf("read the size of %s: %w", cfg.Dir, err)
	}
	each := cmp.Or(cfg.MaxBytes, int64(volume.Blocks*uint64(volume.Bsize)/4*3))
	const unlimited = -1
	return account.UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
		MaxStore:  each * int64(max(len(cfg.Peers), 1)), // It counts every server's copy.
		MaxMemory: unlimited, MaxStreams: unlimited, MaxConsumers: unlimited, MaxAckPending: unlimited,
	}})
}

func (cfg Config) options() (options *server.Options, err error) {
	options = &server.Options{
		ServerName: cfg.Name, NoSigs: true, Authorization: cfg.Token, MaxPayload: MaxPayload,
		JetStream: true, StoreDir: cfg.Dir, SyncAlways: true, JetStreamMaxStore: 1 << 60,
		JetStreamMaxMemory:  1 << 20,
		LameDuckGracePeriod: 500 * time.Millisecond, LameDuckDuration: time.Second,
	}
	if options.Host, options.Port, err = splitAddress(cfg.Listen); err != nil || len(cfg.Peers) == 0 {
		return options, err
	}
	const peerUser = "peer"
	// A pod's address changes with each start, so servers and clients keep to the names that
	// they were given.
	options.Cluster = server.ClusterOpts{
		Name: "gitfn", Username: peerUser, Password: cfg.PeerPassword, NoAdvertise: true,
	}
	for _, peer := range cfg.Peers {
		options.Routes = append(options.Routes, &url.URL{
			Scheme: "nats", User: url.UserPassword(peerUser, cfg.PeerPassword), Host: peer,
		})
	}
	options.Cluster.Host, options.Cluster.Port, err = splitAddress(cfg.PeerListen)
	return options, err
}

func splitAddress(address string) (host string, port int, err error) {
	host, digits, _ := net.SplitHostPort(address)
	if port, err = strconv.Atoi(digits); err != nil {
		return "", 0, fmt.Errorf("cannot listen on %q; write HOST:PORT or :PORT", address)
	}
	return host, port, nil
}

// logger passes on what the server says, and ends the run when it cannot go on.
type logger struct {
	log  *slog.Logger
	fail func(error)
}

func (l logger) Fatalf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }

func (l logger) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.log.Error(text)
	// The server tells of a failed write in no other way.
	if strings.Contains(strings.ToLower(text), "critical write error") {
		l.fail(errors.New(text))
	}
}

func (l logger) Warnf(format string, args ...any)   { l.log.Warn(fmt.Sprintf(format, args...)) }
func (l logger) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (logger) Debugf(string, ...any)                {}
func (logger) Tracef(string, ...any)                {}
