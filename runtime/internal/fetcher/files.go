package fetcher

import (
	"os"
	"path/filepath"
	"strings"

	"gitfn.dev/gitfn/internal/wire"
)

// WriteFiles writes the keys of Secrets or ConfigMaps, given by name and then by
// key, to NAMESPACE/NAME/KEY in dir. Any user who can enter dir can read them.
func WriteFiles(dir, namespace string, objects map[string]map[string][]byte) error {
	for name, files := range objects {
		for key, content := range files {
			relative := namespace + "/" + name + "/" + key
			isPlain := filepath.IsLocal(relative) && filepath.Clean(relative) == relative
			if !isPlain || strings.Count(relative, "/") != 2 {
				return wire.Reject(
					"key %q of %s cannot be a file's name; use letters, digits, \"-\", \"_\" and \".\"",
					key, name)
			}
			file := filepath.Join(dir, relative)
			if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(file, content, 0o444); err != nil {
				return err
			}
		}
	}
	return nil
}
