package controlplane

import (
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

func TestADatabaseThatWasFullTakesWritesAfterARestart(t *testing.T) {
	ctx, dir, log := t.Context(), filepath.Join(t.TempDir(), "etcd"), slog.New(slog.DiscardHandler)
	store, err := startEtcd(ctx, dir, log)
	if err != nil {
		t.Fatal(err)
	}
	server := store.server.Server
	full := &etcdserverpb.AlarmRequest{
		Action:   etcdserverpb.AlarmRequest_ACTIVATE,
		Alarm:    etcdserverpb.AlarmType_NOSPACE,
		MemberID: uint64(server.MemberID()),
	}
	if _, err := server.Alarm(ctx, full); err != nil {
		t.Error(err)
	}
	if _, err := store.client.Put(ctx, "a", "a"); !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Errorf("a write to a full database gave %v", err)
	}
	store.close()

	if store, err = startEtcd(ctx, dir, log); err != nil {
		t.Fatal(err)
	}
	defer store.close()
	if _, err := store.client.Put(ctx, "a", "a"); err != nil {
		t.Error(err)
	}
}
