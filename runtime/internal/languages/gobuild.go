package languages

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// RemoveGoMain removes the files that WriteGoMain added, so that it can run again.
func RemoveGoMain(dir string) error {
	return errors.Join(os.RemoveAll(filepath.Join(dir, hostName)),
		os.RemoveAll(filepath.Join(dir, hostName+"_main.go")))
}

// GoMainDigest identifies the runtime that WriteGoMain compiles into a function.
var GoMainDigest = sync.OnceValue(func() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", goMain)
	names, _ := fs.Glob(hostSource, "host/*") // Embedded files cannot fail to read.
	for _, name := range names {
		content, _ := fs.ReadFile(hostSource, name)
		fmt.Fprintf(hash, "%q%q", name, content)
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
})
