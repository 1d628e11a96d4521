package local

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// home returns gitfn's folder for this user.
func home() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "gitfn"), nil
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a data directory with --data", err)
	}
	return filepath.Join(dir, ".local", "share", "gitfn"), nil
}

// DefaultData returns the data directory of a source.
func DefaultData(sourceURL string) (string, error) {
	dir, err := home()
	sum := sha256.Sum256([]byte(sourceURL))
	name := strings.TrimSuffix(path.Base(strings.ReplaceAll(sourceURL, ":", "/")), ".git")
	return filepath.Join(dir, fmt.Sprintf("%.40s-%x", name, sum[:4])), err
}

// Kubeconfig returns the path of a data directory's kubeconfig.
func Kubeconfig(data string) string { return filepath.Join(data, "kubeconfig") }

// announcement is a file in which a running `gitfn up` says what it follows. It
// counts only while it is locked, so one that a crash left behind misleads nobody.
type announcement struct {
	Source string `json:"source"`
	Data   string `json:"data"`
}

// Announce lets Running find this process, until withdraw is called.
func Announce(sourceURL, data string) (withdraw func(), err error) {
	dir, err := home()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(dir, "running"), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "running", strconv.Itoa(os.Getpid())))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	// Once unlocked, the file is harmless.
	withdraw = func() { _ = errors.Join(os.Remove(lock.Path()), lock.Close()) }
	content, err := json.Marshal(announcement{sourceURL, data})
	if err == nil {
		err = os.WriteFile(lock.Path(), content, 0o600)
	}
	if err != nil {
		withdraw()
		return nil, err
	}
	return withdraw, nil
}

// Running returns the data directory of the `gitfn up` that follows the current
// repository or one of its remotes, or "".
func Running() (string, error) {
	sources := currentSources()
	dir, _ := home() // Without one, nothing was announced.
	entries, _ := os.ReadDir(filepath.Join(dir, "running"))
	var found []string
	for _, entry := range entries {
		file := filepath.Join(dir, "running", entry.Name())
		var announced announcement
		if content, err := os.ReadFile(file); err != nil || json.Unmarshal(content, &announced) != nil {
			continue
		}
		lock := flock.New(file)
		if abandoned, _ := lock.TryRLock(); abandoned {
			_ = errors.Join(os.Remove(file), lock.Close())
		} else if slices.Contains(sources, withoutSuffix(announced.Source)) {
			found = append(found, announced.Data)
		}
	}
	if len(found) > 1 {
		return "", fmt.Errorf("several `gitfn up` follow this repository; pick one with --data: %s",
			strings.Join(found, ", "))
	}
	return append(found, "")[0], nil
}

// currentSources returns the current repository and its remotes, as `gitfn up` would name them.
func currentSources() []string {
	root, repository := current()
	if repository == nil {
		return []string{withoutSuffix(root)}
	}
	sources := []string{withoutSuffix(root)}
	remotes, _ := repository.Remotes() // With a broken config, the repository itself is still a match.
	for _, remote := range remotes {
		for _, address := range remote.Config().URLs {
			if source, err := ParseSource(address, root); err == nil {
				sources = append(sources, withoutSuffix(source.URL))
			}
		}
	}
	return sources
}

func withoutSuffix(sourceURL string) string {
	return strings.TrimSuffix(strings.TrimSuffix(sourceURL, "/"), ".git")
}
