package natsserver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// checkDir refuses to start a cluster on the files of a single server, and the other way round.
// A cluster deletes the streams that it did not make, and one server of a cluster may have
// missed writes.
func checkDir(dir string, clustered bool) error {
	exists := func(path ...string) bool {
		_, err := os.Stat(filepath.Join(append([]string{dir, server.JetStreamStoreDir}, path...)...))
		return !errors.Is(err, fs.ErrNotExist)
	}
	// Only a cluster keeps files for the system's account: its Raft logs.
	wasClustered := exists(server.DEFAULT_SYSTEM_ACCOUNT, "_js_")
	hasStreams := exists(server.DEFAULT_GLOBAL_ACCOUNT, "streams")
	if hasStreams && wasClustered != clustered {
		return fmt.Errorf("%s was written with another nats.replicas, "+
			"and its messages, calls and failed work would be lost; "+
			"set the old number again, or delete this volume once they are dealt with", dir)
	}
	return os.MkdirAll(dir, 0o700)
}
