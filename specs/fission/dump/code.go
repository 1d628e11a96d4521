package dump

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/url"
	"strings"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// archiveFields are the fields of a Package that hold archives.
var archiveFields = []string{"source", "deployment"}

// MissingError says that an archive is gone for good. Other errors may be temporary.
type MissingError struct{ Message string }

func (e *MissingError) Error() string { return e.Message }

// storageURL returns the address of an archive in Fission's storage service, or nil for any other.
func storageURL(archive Fields) *url.URL {
	parsed, err := url.Parse(archive.Text("url"))
	if err != nil || archive.Text("literal") != "" || !strings.HasSuffix(parsed.Path, "/v1/archive") ||
		!parsed.Query().Has("id") {
		return nil
	}
	return parsed
}

// IsHeld says whether Fission itself held an archive, as a literal or in its storage service.
func IsHeld(archive Fields) bool { return archive.Text("literal") != "" || storageURL(archive) != nil }

func matches(archive Fields, sum string) bool {
	want := archive.In("checksum").Text("sum")
	return want == "" || strings.EqualFold(want, sum)
}

func (d *Dump) checkCode(o *Object) {
	for _, field := range archiveFields {
		archive := o.Spec.In(field)
		sum := d.archives[archive.Text("url")]
		if literal := archive.Text("literal"); literal != "" {
			content, err := base64.StdEncoding.DecodeString(literal)
			if err != nil {
				d.fault(o, "its %s is not base64", field)
				continue
			}
			sum = v1.ChecksumOf(content).Sum
		}
		if sum != "" && !matches(archive, sum) {
			d.fault(o, "its %s does not match its checksum", field)
		}
	}
}

// CopyCode writes an archive that IsHeld. Storage, which can be nil, is asked for one
// that the dump lacks.
func (d *Dump) CopyCode(ctx context.Context, w io.Writer, archive Fields, storage *Server) error {
	if literal := archive.Text("literal"); literal != "" {
		_, err := io.Copy(w, base64.NewDecoder(base64.StdEncoding, strings.NewReader(literal)))
		return err
	}
	if sum := d.archives[archive.Text("url")]; sum != "" {
		_, err := copyEntry(w, d.entries[archiveFolder+sum], maxArchive)
		return err
	}
	if storage == nil {
		return &MissingError{"the dump has only its address in Fission's storage service; name that service with --storage, or use `gitfn migrate dump`"}
	}
	sum, err := storage.download(ctx, w, "", storageURL(archive))
	if errors.Is(err, errNotFound) {
		return &MissingError{"Fission's storage service does not have it"}
	} else if err == nil && !matches(archive, sum) {
		return &MissingError{"what Fission's storage service has does not match its checksum"}
	}
	return err
}

// download writes an archive from the storage service that is below a path of s, and
// returns its sum.
func (s *Server) download(ctx context.Context, w io.Writer, below string, address *url.URL) (string, error) {
	hash := sha256.New()
	err := s.get(ctx, io.MultiWriter(w, hash),
		below+"/v1/archive?id="+url.QueryEscape(address.Query().Get("id")), maxArchive)
	return hex.EncodeToString(hash.Sum(nil)), err
}
