package protocol

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// LogFolderSuffix turns a log's key into the folder of its segments. That cannot clash with
// another log's key, because no function's name has a "_".
const LogFolderSuffix = "_segments/"

// LogKey names a function's log. Earlier releases stored the whole log at this key, so whatever
// is there is read as the log's oldest part.
func LogKey(function types.NamespacedName) string { return LogPrefix + function.String() }

// LogSegmentKey names the segment whose first line was written at start. The keys of a log's
// segments sort by time.
func LogSegmentKey(function types.NamespacedName, start time.Time) string {
	return fmt.Sprintf("%s%s%015d", LogKey(function), LogFolderSuffix, start.UnixMilli())
}

// OwnerOf returns the LogKey of a log's segment, and any other key as it is.
func OwnerOf(key string) string {
	owner, _, _ := strings.Cut(key, LogFolderSuffix)
	return owner
}
