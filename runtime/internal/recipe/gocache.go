package recipe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/buildcache"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// goCacheLimits is the cache's own, as an operator's limits are meant for functions.
var goCacheLimits = archive.Limits{}.OrDefault()

func (r *Runner) goCache() string { return filepath.Join(r.config.Dir, "go-cache") }

// warmGoCache spares a fresh pod the compiling of what every function needs of
// the standard library. The cache is stored before any of the function's code has
// been compiled or run, so it passes nothing from one build to the next.
//
// It is the content of a record, since the collector soon deletes an archive that
// no version uses. A new toolchain writes over it, so upgrades leave none behind.
func (w *workspace) warmGoCache(ctx context.Context) error {
	key := buildcache.SharedKey(w.Build, "go cache", w.Version.Runtime.Image)
	stamp := "made-by-" + v1.ChecksumOf([]byte(w.tool.Toolchain)).Sum
	zip, err := os.CreateTemp(w.dir, "")
	if err != nil {
		return err
	}
	defer os.Remove(zip.Name())
	defer zip.Close()
	for _, source := range buildcache.Sources(key) {
		if found, err := w.restoreGoCache(ctx, source, stamp, zip); found || err != nil {
			return err
		}
	}

	// Outside the tree, no go.mod has a say. A failure is left for the real build to explain.
	args := []string{"build", "net/http", "encoding/json", "runtime/debug"}
	if w.goTool(ctx, "go "+strings.Join(args, " "), "../tmp", args...) != nil {
		return ctx.Err()
	}
	files := []archive.File{fileWith(stamp, nil)}
	err = walk(w.goCache(), []string{"."}, func(name string, _ os.DirEntry) error {
		files = append(files, diskFile(filepath.Join(w.goCache(), name), name))
		return nil
	})
	if err != nil {
		return err
	}
	content, writer := io.Pipe()
	defer content.Close()
	go func() { writer.CloseWithError(archive.Write(writer, files)) }()
	if err := w.config.Storage.Put(ctx, key, content); err != nil {
		return fmt.Errorf("store Go's cache: %w", err)
	}
	return nil
}

// restoreGoCache finds nothing in a record that is damaged, or is another toolchain's.
func (w *workspace) restoreGoCache(ctx context.Context, key, stamp string, zip *os.File) (found bool, err error) {
	content, err := w.config.Storage.Get(ctx, key)
	if wire.StatusOf(err) == http.StatusNotFound {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("fetch Go's cache: %w", err)
	}
	defer content.Close()
	size, err := io.Copy(io.NewOffsetWriter(zip, 0), io.LimitReader(content, goCacheLimits.Bytes))
	if err != nil {
		return false, fmt.Errorf("fetch Go's cache: %w", err)
	}
	cache, err := archive.Open(zip, size, goCacheLimits)
	stamped := func(file archive.File) bool { return file.Path == stamp }
	usable := err == nil && slices.ContainsFunc(cache.Files, stamped) && cache.Unpack(ctx, w.goCache()) == nil
	if !usable {
		return false, os.RemoveAll(w.goCache())
	}
	_, err = w.config.Storage.Renew(ctx, key)
	return true, err
}
