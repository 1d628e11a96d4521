package protocol

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// LogFolderSuffix turns a log's key into the folder of its segments. No function's name has a "_".
const LogFolderSuffix = "_segments/"

// LogKey names a function's log. What is stored at this key itself, by gitfn before it had
// segments, is the oldest part of the log.
func LogKey(function types.NamespacedName) string { return LogPrefix + function.String() }

// LogSegmentKey names the segment whose first line has a time. Keys sort as their times do.
func LogSegmentKey(function types.NamespacedName, start time.Time) string {
	return fmt.Sprintf("%s%s%015d", LogKey(function), LogFolderSuffix, start.UnixMilli())
}

// OwnerOf returns the LogKey of a log's segment, and any other key as it is.
func OwnerOf(key string) string {
	owner, _, _ := strings.Cut(key, LogFolderSuffix)
	return owner
}
