package logbook

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// segmentSize is the size from which a segment takes no more lines. It is small because a
// bucket cannot append, and so writes the newest segment again with each batch.
const segmentSize = 32 << 10

// storedLog is one function's log in storage: segments of whole lines, each named by the
// time of its first. Lines are appended to the newest, and the oldest are deleted whole.
type storedLog struct {
	storage  protocol.Storage
	function types.NamespacedName
	// segments has the oldest first.
	segments []protocol.StoredObject
}

func openStored(
	ctx context.Context, storage protocol.Storage, function types.NamespacedName,
) (*storedLog, error) {
	segments, err := storage.ListFolder(ctx, protocol.LogKey(function)+protocol.LogFolderSuffix)
	if err != nil {
		return nil, fmt.Errorf("read the log of %s: %w", function, err)
	}
	return &storedLog{storage, function, segments}, nil
}

// append stores lines, of which there must be at least one.
func (l *storedLog) append(ctx context.Context, lines []byte) error {
	if len(l.segments) == 0 || l.segments[len(l.segments)-1].Size >= segmentSize {
		l.segments = append(l.segments, protocol.StoredObject{Key: l.nextKey(lines)})
	}
	newest := &l.segments[len(l.segments)-1]
	if err := l.storage.Append(ctx, newest.Key, bytes.NewReader(lines)); err != nil {
		return fmt.Errorf("store the log of %s: %w", l.function, err)
	}
	newest.Size += int64(len(lines))
	return nil
}

// nextKey sorts after every segment, even if the clock has been set back.
func (l *storedLog) nextKey(lines []byte) string {
	start, _ := timeOf(lines) // Every line has one.
	if len(l.segments) > 0 {
		// Storage lists only valid keys.
		last, _ := strconv.ParseInt(path.Base(l.segments[len(l.segments)-1].Key), 10, 64)
		start = time.UnixMilli(max(start.UnixMilli(), last+1))
	}
	return protocol.LogSegmentKey(l.function, start)
}

// split returns the newest segments that together hold maxSize, and those before them.
func (l *storedLog) split() (expired, kept []protocol.StoredObject) {
	first := len(l.segments)
	for size := int64(0); first > 0 && size < maxSize; size += l.segments[first].Size {
		first--
	}
	return l.segments[:first], l.segments[first:]
}

// trim deletes the segments that no reader gets any more.
func (l *storedLog) trim(ctx context.Context) error {
	expired, _ := l.split()
	if len(expired) > 0 {
		unsegmented := protocol.StoredObject{Key: protocol.LogKey(l.function), Renewed: expired[0].Renewed}
		expired = slices.Concat([]protocol.StoredObject{unsegmented}, expired)
	}
	for _, segment := range expired {
		if err := l.storage.Delete(ctx, segment.Key, segment.Renewed); err != nil {
			return fmt.Errorf("trim the log of %s: %w", l.function, err)
		}
	}
	return nil
}

// read returns at least the last maxSize of the log.
func (l *storedLog) read(ctx context.Context) (lines []byte, err error) {
	expired, kept := l.split()
	if len(expired) == 0 {
		kept = slices.Concat([]protocol.StoredObject{{Key: protocol.LogKey(l.function)}}, kept)
	}
	for _, segment := range kept {
		content, err := l.storage.GetAll(ctx, segment.Key)
		if err != nil && wire.StatusOf(err) != http.StatusNotFound {
			return nil, fmt.Errorf("read the log of %s: %w", l.function, err)
		}
		// A power cut can leave half a line.
		lines = append(lines, content[:bytes.LastIndexByte(content, '\n')+1]...)
	}
	return lines, nil
}
