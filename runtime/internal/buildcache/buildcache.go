// Package buildcache keeps the results of builds and installs in storage, each
// under a digest of all that went into it.
package buildcache

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// format is part of every key. Raise it when a change to gitfn makes the same inputs give
// another result.
const format = "1"

// maxRecord bounds what is read of a record, which a build's pod may have written.
const maxRecord = 1 << 20

// Key returns the key of a record that only the builder can read and write. It is a digest of
// the parts, the build's variables and its namespace. A tenant's code can put anything in a
// result, so no other tenant may get it from the cache.
//
// Only the name of a secret variable counts, so rotating a Secret rebuilds nothing.
func Key(build backend.Build, parts ...string) string {
	return protocol.BuildPrefix + digest(build, parts)
}

// SharedKey is Key for a record that the namespace's builds can reach too.
func SharedKey(build backend.Build, parts ...string) string {
	return protocol.SharedRecordKey(build.Version.Namespace, digest(build, parts))
}

func digest(build backend.Build, parts []string) string {
	inputs := fmt.Appendf(nil, "%s %q %q", format, build.Version.Namespace, parts)
	for _, name := range slices.Sorted(maps.Keys(build.Env)) {
		if build.Secret[name] {
			inputs = fmt.Appendf(inputs, " %q", name)
		} else {
			inputs = fmt.Appendf(inputs, " %q=%q", name, build.Env[name])
		}
	}
	if build.Version.Preview != nil {
		return v1.ChecksumOf(inputs).Sum + protocol.PreviewRecordSuffix
	}
	return v1.ChecksumOf(inputs).Sum
}

// Sources returns the keys to try for a key, in order. A preview tries production's first.
func Sources(key string) []string {
	return slices.Compact([]string{strings.TrimSuffix(key, protocol.PreviewRecordSuffix), key})
}

// Get returns the first result among the Sources of key, and renews it with its archives. A
// record that is damaged, or has lost an archive, is no hit.
func Get(
	ctx context.Context, storage protocol.Storage, key string,
) (result protocol.BuildResult, hit bool, err error) {
	for _, source := range Sources(key) {
		if result, hit, err = get(ctx, storage, source); hit || err != nil {
			break
		}
	}
	return result, hit, err
}

func get(
	ctx context.Context, storage protocol.Storage, key string,
) (result protocol.BuildResult, hit bool, err error) {
	content, err := storage.Get(ctx, key)
	if wire.StatusOf(err) == http.StatusNotFound {
		return result, false, nil
	} else if err != nil {
		return result, false, fmt.Errorf("look up an earlier build: %w", err)
	}
	defer content.Close()
	record, err := io.ReadAll(io.LimitReader(content, maxRecord))
	if err != nil {
		return result, false, fmt.Errorf("look up an earlier build: %w", err)
	}
	if readable := json.Unmarshal(record, &result) == nil && result.Artifact.Code.Checksum.Sum != ""; !readable {
		return protocol.BuildResult{}, false, nil
	}
	keys := []string{key}
	for _, sum := range result.Artifact.Checksums() {
		keys = append(keys, protocol.ArchiveKey(sum))
	}
	missing, err := storage.Renew(ctx, keys...)
	if err != nil {
		return result, false, fmt.Errorf("renew an earlier build: %w", err)
	}
	return result, len(missing) == 0, nil
}

// Put records a result, whose archives must be in storage.
func Put(ctx context.Context, storage protocol.Storage, key string, result protocol.BuildResult) error {
	record, err := json.Marshal(result)
	if err != nil {
		return err
	}
	if err := storage.Put(ctx, key, bytes.NewReader(record)); err != nil {
		return fmt.Errorf("record the build: %w", err)
	}
	return nil
}
