package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gitfn.dev/gitfn/runtime/internal/fetcher"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const dataVariable = "GITFN_DATA_DIR"

// previewMark starts the name of the folder that holds a preview's data. No namespace can start with it.
const previewMark = "@"

// dataFolder returns the folder that outlasts a function's instances: NAMESPACE/NAME, and for a preview @CHANNEL/NAMESPACE/NAME.
func (b *Backend) dataFolder(version *v1.FunctionVersionSpec) (string, error) {
	folder := b.dataDir
	if version.Preview != nil {
		folder = filepath.Join(folder, previewMark+version.Preview.Channel)
	}
	folder = filepath.Join(folder, version.Namespace, version.Function)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", fmt.Errorf("make the function's data folder: %w", err)
	}
	return folder, nil
}

// RemovePreviewData deletes the data folders of the previews whose Channel has gone.
func (b *Backend) RemovePreviewData(gone func(channel string) bool) {
	entries, _ := os.ReadDir(b.dataDir) // It is made when a function first needs it.
	for _, entry := range entries {
		if channel, isPreview := strings.CutPrefix(entry.Name(), previewMark); isPreview && gone(channel) {
			fetcher.Remove(filepath.Join(b.dataDir, entry.Name()))
		}
	}
}
