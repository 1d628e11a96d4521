package dump

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/internal/document"
)

// The limits of a dump, in bytes.
const (
	maxState   = 512 << 20 // The objects, with their literals.
	maxArchive = 512 << 20 // One archive.
	MaxCode    = 16 << 30  // All archives together.
)

// gitfn's own file is a zip of a manifest, and of each archive under its SHA-256.
const (
	format        = 1
	manifestName  = "dump.json"
	archiveFolder = "archives/"
)

type manifest struct {
	Format int    `json:"format"`
	Source Source `json:"source"`
	// State has the shape of the file that Fission's tools wrote for the source.
	State state `json:"state"`
	// Latest gives the uid of each v0.1 function's latest version.
	Latest map[string]string `json:"latest,omitempty"`
	// Archives gives the sum of what each storage URL held.
	Archives map[string]string `json:"archives,omitempty"`
	// Faults are those that Fission itself had. Any other is damage to the file.
	Faults []string `json:"faults,omitempty"`
}

// state holds a list under each kind's key.
type state map[string]json.RawMessage

// Options says how to read a dump.
type Options struct {
	// Latest gives, by name, the uid of a v0.1 function's latest version, where the dump does not.
	Latest map[string]string
	// SecondsFirst reads five cron fields as Fission did before 1.18. The 2017 APIs imply it.
	SecondsFirst bool
	// KafkaBrokers is for the triggers that took theirs from Fission's chart.
	KafkaBrokers string
	// SkipBroken blocks an object that is inconsistent, instead of refusing the dump.
	SkipBroken bool
}

// Dump is a state that has been read and checked.
type Dump struct {
	Source Source
	// Objects has each after those that it needs, in an order that the file's does not affect.
	Objects []*Object

	faults   []string
	archives map[string]string
	entries  map[string]*zip.File
}

// Read reads a dump of any format. It refuses one that is cut off, damaged or
// inconsistent. The Dump goes on reading archives from r.
func Read(r io.ReaderAt, size int64, opts Options) (*Dump, error) {
	var m *manifest
	var entries map[string]*zip.File
	var err error
	if archive.IsZipFile(r) {
		m, entries, err = readOwn(r, size)
	} else {
		m, err = readFissions(io.NewSectionReader(r, 0, size))
	}
	if err != nil {
		return nil, err
	}
	d, err := m.load(opts)
	if err != nil {
		return nil, err
	}
	d.entries = entries
	known := map[string]bool{}
	for _, fault := range m.Faults {
		known[fault] = true
	}
	faults := slices.DeleteFunc(d.faults, func(fault string) bool { return known[fault] })
	if len(faults) > 0 && !opts.SkipBroken {
		return nil, fmt.Errorf(
			"the dump is inconsistent; take it again, or add --skip-broken to restore all but these:\n  %s",
			strings.Join(faults, "\n  "))
	}
	return d, nil
}

func readOwn(r io.ReaderAt, size int64) (*manifest, map[string]*zip.File, error) {
	damaged := func(err error) (*manifest, map[string]*zip.File, error) {
		return nil, nil, cutOff(err)
	}
	zipped, err := archive.NewReader(r, size, archive.Limits{}.OrDefault())
	if err != nil {
		return damaged(err)
	} else if !startsAtZero(r, zipped) {
		return damaged(errors.New("its table of contents is missing"))
	}
	entries := map[string]*zip.File{}
	for _, entry := range zipped.File {
		entries[entry.Name] = entry
	}
	if entries[manifestName] == nil {
		return nil, nil, fmt.Errorf(
			"the zip is no dump, since it has no %s; name a file that `gitfn migrate dump` wrote",
			manifestName)
	}
	var text bytes.Buffer
	if _, err := copyEntry(&text, entries[manifestName], maxState); err != nil {
		return damaged(err)
	}
	m := &manifest{}
	// A later format may not fit these types, and then its number is what to report.
	if err = json.Unmarshal(text.Bytes(), m); m.Format > format {
		return nil, nil, fmt.Errorf(
			"the dump has format %d, and this gitfn reads %d; use a later gitfn", m.Format, format)
	} else if err != nil {
		return damaged(err)
	} else if m.Format < 1 || !slices.Contains([]Source{V01, TPR, CRD}, m.Source) {
		return damaged(errors.New("its format or its source is unknown"))
	}
	var total int64
	for _, sum := range slices.Compact(slices.Sorted(maps.Values(m.Archives))) {
		entry, hash := entries[archiveFolder+sum], sha256.New()
		if entry == nil {
			return damaged(fmt.Errorf("the archive %.64q is missing", sum))
		}
		n, err := copyEntry(hash, entry, maxArchive)
		if err != nil {
			return damaged(err)
		} else if hex.EncodeToString(hash.Sum(nil)) != sum {
			return damaged(fmt.Errorf("the archive %.64q does not match its checksum", sum))
		} else if total += n; total > MaxCode {
			return nil, nil, tooLarge("the code", MaxCode)
		}
	}
	return m, entries, nil
}

// startsAtZero says whether a zip is the whole file. In one that is cut off, the
// search for the table of contents can find that of an archive within it.
func startsAtZero(r io.ReaderAt, zipped *zip.Reader) bool {
	var header [30]byte // It ends with the lengths of the two fields between it and the data.
	if _, err := r.ReadAt(header[:], 0); err != nil || len(zipped.File) == 0 {
		return false
	}
	offset, err := zipped.File[0].DataOffset()
	return err == nil &&
		offset == int64(len(header))+int64(binary.LittleEndian.Uint16(header[26:]))+int64(
			binary.LittleEndian.Uint16(header[28:]))
}

func cutOff(cause error) error {
	return fmt.Errorf("the dump is cut off or damaged (%w); copy it again, or take it again", cause)
}

func tooLarge(what string, limit int64) error {
	return fmt.Errorf("%s is larger than the limit of %d MiB", what, limit>>20)
}

// copyLimited fails, instead of stopping, at a limit.
func copyLimited(w io.Writer, r io.Reader, what string, limit int64) (int64, error) {
	n, err := io.Copy(w, io.LimitReader(r, limit+1))
	if n > limit {
		err = tooLarge(what, limit)
	}
	return n, err
}

func copyEntry(w io.Writer, entry *zip.File, limit int64) (int64, error) {
	content, err := entry.Open()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	return copyLimited(w, content, fmt.Sprintf("%.80q", entry.Name), limit)
}

// readFissions reads fission-v01-state.json or fission-tpr.json.
func readFissions(r *io.SectionReader) (*manifest, error) {
	if r.Size() > maxState {
		return nil, tooLarge("the file", maxState)
	}
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	const others = "name a file from `gitfn migrate dump`, `fission upgrade dump` or `fission tpr2crd dump`"
	text, m := document.Text(content), &manifest{Source: V01}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, errors.New("the file is no dump; " + others)
	}
	if err := json.Unmarshal([]byte(text), &m.State); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:min(syntax.Offset, int64(len(text)))], "\n"), err)
		}
		return nil, cutOff(err)
	}
	for _, key := range slices.Collect(maps.Keys(m.State)) {
		m.State[strings.ToLower(key)] = m.State[key]
	}
	if m.State["functions"] == nil || m.State["environments"] == nil {
		return nil, errors.New("the file is no dump, since it lacks functions or environments; " + others)
	}
	if m.State["packages"] != nil {
		m.Source = TPR
	}
	return m, nil
}

// decode reads the value under a key, if there is one.
func (s state) decode(key string, into any) error {
	if s[key] == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(s[key]))
	decoder.UseNumber()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be a JSON %s", strings.TrimSuffix(key+"."+wrong.Field, "."), wrong.Value)
	}
	if err != nil {
		return fmt.Errorf("the dump is damaged (%w); take it again", err)
	}
	return nil
}
