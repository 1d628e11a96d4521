package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
)

// verified checks each archive that is read whole, and turns a damaged one into a lost one.
type verified struct {
	store
	log *slog.Logger
}

func (v verified) serve(w http.ResponseWriter, r *http.Request, key string) error {
	sum, isArchive := strings.CutPrefix(key, protocol.ArchivePrefix)
	if !isArchive {
		return v.store.serve(w, r, key)
	}
	began, answer := time.Now(), &heldAnswer{ResponseWriter: w, hash: sha256.New()}
	if err := v.store.serve(answer, r, key); err != nil {
		// Ask at every miss, since a repair that is under way may already be past this archive.
		if errors.Is(err, fs.ErrNotExist) {
			v.askForRepair(r.Context())
		}
		return err
	}
	if !answer.contradicts(sum) {
		_, _ = w.Write(answer.held) // It fails only if the caller has left.
		return nil
	}
	// Read it once more before deleting it. An upload has no other copy, and the damage may have
	// happened on the way from the bucket.
	again := &heldAnswer{ResponseWriter: nowhere{}, hash: sha256.New()}
	if v.store.serve(again, r, key) != nil || !again.contradicts(sum) {
		panic(http.ErrAbortHandler)
	}
	v.log.Warn("an archive in storage does not match its checksum, and counts as lost; "+
		"check the disk or the bucket",
		"archive", sum)
	// The cutoff spares a good copy that was put meanwhile.
	if err := v.remove(r.Context(), key, began); err != nil {
		v.log.Warn("cannot delete a damaged archive", "archive", sum, "error", err)
	}
	v.askForRepair(r.Context())
	panic(http.ErrAbortHandler)
}

// askForRepair deletes the sentinel object. The reconciler notices that, and fills storage
// again.
func (v verified) askForRepair(ctx context.Context) {
	_ = v.remove(ctx, protocol.SentinelKey, time.Now()) // The next miss tries again.
}

// heldAnswer hashes a body and keeps its last write back, so that no reader gets all of a
// damaged one.
type heldAnswer struct {
	http.ResponseWriter
	hash hash.Hash
	size int64
	held []byte
}

func (a *heldAnswer) Write(p []byte) (int, error) {
	if _, err := a.ResponseWriter.Write(a.held); err != nil {
		return 0, err
	}
	a.held, a.size = append(a.held[:0], p...), a.size+int64(len(p))
	return a.hash.Write(p)
}

// contradicts reports whether the body was a whole object with another sum. A part proves nothing.
func (a *heldAnswer) contradicts(sum string) bool {
	span := a.Header().Get("Content-Range")
	return a.Header().Get("Content-Length") == strconv.FormatInt(a.size, 10) &&
		(span == "" || span == fmt.Sprintf("bytes 0-%d/%d", a.size-1, a.size)) &&
		hex.EncodeToString(a.hash.Sum(nil)) != sum
}

// nowhere is a ResponseWriter that keeps only the header.
type nowhere http.Header

func (n nowhere) Header() http.Header       { return http.Header(n) }
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
func (nowhere) WriteHeader(int)             {}
