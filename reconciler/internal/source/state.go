package source

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
)

// stateData is what a Source remembers across restarts.
type stateData struct {
	// Source identifies the Config that the rest is about.
	Source string `json:"source"`
	// Followed is where an earlier gitfn kept Following.Ref. It counts until the caller has stored that.
	Followed string `json:"followed,omitempty"`
	// Head is the last object fetched. The cache has its whole history, back to
	// the commits in Shallow. Empty means that the cache is not to be trusted.
	Head    string   `json:"head,omitempty"`
	Shallow []string `json:"shallow,omitempty"`
}

// state keeps stateData in one file, which is replaced whole.
type state struct {
	stateData
	dir string
}

const stateFile = "state.json"

// readState starts afresh if the file is missing, damaged or about another source.
func readState(c Config) *state {
	s := &state{dir: c.CacheDir}
	source := fmt.Sprintf("%s branch=%s tag=%s", Redact(c.URL), c.Branch, c.Tag)
	content, err := os.ReadFile(filepath.Join(s.dir, stateFile))
	if s.dir == "" || err != nil || json.Unmarshal(content, &s.stateData) != nil || s.Source != source {
		s.stateData = stateData{Source: source}
	}
	return s
}

// update applies change, and writes the file if that made a difference.
func (s *state) update(change func(*stateData)) error {
	before := s.stateData
	change(&s.stateData)
	if s.dir == "" || reflect.DeepEqual(before, s.stateData) {
		return nil
	}
	content, err := json.Marshal(s.stateData)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return cacheError(err)
	}
	path := filepath.Join(s.dir, stateFile)
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return cacheError(err)
	}
	return cacheError(os.Rename(path+".new", path))
}

// distrust makes the next fetch a clone.
func (s *state) distrust() error {
	return s.update(func(next *stateData) { next.Head, next.Shallow = "", nil })
}

func cacheError(err error) error {
	if err == nil {
		return nil
	}
	return advise("cannot write the git cache: %w; check the data directory's space and permissions", err)
}
