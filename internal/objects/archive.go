package objects

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/archive"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// All tenants share storage, and a checksum is no secret. So an upload also stores a receipt for
// its namespace, and a namespace without a receipt is told that the archive does not exist.

const (
	// maxUploads bounds the uploads at once, and so their temporary files. uploadTime
	// bounds how long one may take.
	maxUploads = 4
	uploadTime = 15 * time.Minute
	// formOverhead is room for what a form has beside the file.
	formOverhead = 1 << 20
)

var isSum = regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString

func checksum(sum string) v1.Checksum { return v1.Checksum{Type: v1.SHA256, Sum: sum} }

func (s *server) upload(c call) (any, error) {
	if err := c.may("create"); err != nil {
		return nil, err
	}
	size, err := strconv.ParseInt(c.Header.Get(sizeHeader), 10, 64)
	if err != nil || size <= 0 {
		return nil, wire.Errorf(http.StatusBadRequest,
			"set the header %s to the file's size in bytes, which cannot be 0", sizeHeader)
	} else if size > s.Limits.Bytes {
		return nil, wire.Errorf(http.StatusRequestEntityTooLarge,
			"the archive is larger than the limit of %d bytes; leave something out, or have the operator raise the limit",
			s.Limits.Bytes)
	}
	select {
	case s.uploads <- struct{}{}:
		defer func() { <-s.uploads }()
	case <-time.After(30 * time.Second):
		c.w.Header().Set("Retry-After", "10")
		return nil, wire.Errorf(http.StatusTooManyRequests,
			"the limit of %d uploads at once is reached; try again", maxUploads)
	}
	// It fails only without a real connection.
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(uploadTime))

	// The content goes to a temporary file, since storage needs the checksum first
	// and a zip is read from its end.
	file, err := os.CreateTemp(s.Dir, "upload-")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Without a name, it is freed even if gitfn is killed.
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	sum, err := receive(c, file, size)
	if err == nil {
		err = s.checkZip(file, size)
	}
	if err == nil {
		err = s.Storage.Put(c.Context(), protocol.ArchiveKey(checksum(sum)), io.NewSectionReader(file, 0, size))
	}
	if err == nil {
		err = s.Storage.Put(c.Context(), protocol.ReceiptKey(c.namespaceOrDefault(), sum), http.NoBody)
	}
	return uploaded{sum, uploadedArchive(sum)}, err
}

func uploadedArchive(sum string) *v1.Archive {
	return &v1.Archive{URL: protocol.UploadURL(sum), Checksum: new(checksum(sum))}
}

// receive copies the form's file.
func receive(c call, to io.Writer, size int64) (sum string, _ error) {
	c.Body = http.MaxBytesReader(c.w, c.Body, size+formOverhead)
	form, err := c.MultipartReader()
	for err == nil {
		part, partErr := form.NextPart()
		if err = partErr; err != nil || part.FormName() != fileField {
			continue
		}
		hash := sha256.New()
		got, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(part, size+1))
		if _, onDisk := errors.AsType[*os.PathError](err); onDisk {
			return "", err
		} else if err != nil || got != size {
			return "", wire.Errorf(http.StatusBadRequest,
				"the file does not have the %d bytes that %s says; send it again, whole", size,
				sizeHeader)
		}
		return hex.EncodeToString(hash.Sum(nil)), nil
	}
	return "", wire.Errorf(http.StatusBadRequest, "send a multipart form with the file in the field %s", fileField)
}

func (s *server) checkZip(content io.ReaderAt, size int64) error {
	if !archive.IsZipFile(content) {
		return nil
	}
	_, err := archive.Open(content, size, s.Limits)
	if _, atFault := errors.AsType[*archive.Error](err); atFault {
		return wire.Errorf(http.StatusBadRequest, "%v", err)
	}
	return err
}

// has reports whether a namespace has an archive. It renews it, so that the collector
// leaves time to use it.
func (s *server) has(ctx context.Context, namespace, sum string) (bool, error) {
	for _, key := range []string{protocol.ReceiptKey(namespace, sum), protocol.ArchiveKey(checksum(sum))} {
		if missing, err := s.Storage.Renew(ctx, key); err != nil || len(missing) > 0 {
			return false, err
		}
	}
	return true, nil
}

// ownID returns the id that a call names, if its namespace has that archive.
func (s *server) ownID(c call) (string, error) {
	sum := c.URL.Query().Get("id")
	if sum == "" {
		return "", wire.Errorf(http.StatusBadRequest, "set id to what the upload returned")
	} else if isSum(sum) {
		if has, err := s.has(c.Context(), c.namespaceOrDefault(), sum); has || err != nil {
			return sum, err
		}
	}
	return "", wire.Errorf(http.StatusNotFound, "the namespace %s has no archive %.80q",
		c.namespaceOrDefault(), sum)
}

func (s *server) download(c call) (any, error) {
	if !c.URL.Query().Has("id") {
		return s.listArchives(c)
	} else if err := c.may("get"); err != nil {
		return nil, err
	}
	sum, err := s.ownID(c)
	if err != nil {
		return nil, err
	}
	stored, err := s.Storage.Do(c.Context(), c.Method, "/objects/"+protocol.ArchiveKey(checksum(sum)), nil)
	if err != nil {
		return nil, err
	}
	defer stored.Body.Close()
	setBinary(c.w)
	c.w.Header()["Content-Length"] = stored.Header["Content-Length"]
	if _, err := io.Copy(c.w, stored.Body); err != nil {
		// This cuts the connection, so that the caller cannot mistake a part for the whole.
		panic(http.ErrAbortHandler)
	}
	return nil, nil
}

func (s *server) listArchives(c call) (any, error) {
	if err := c.may("list"); err != nil {
		return nil, err
	}
	stored, err := s.Storage.List(c.Context())
	keys, ids := map[string]bool{}, []string{}
	for _, object := range stored {
		keys[object.Key] = true
	}
	for key := range keys {
		sum, ok := strings.CutPrefix(key, protocol.ArchivePrefix)
		if ok && keys[protocol.ReceiptKey(c.namespaceOrDefault(), sum)] {
			ids = append(ids, sum)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// deleteArchive takes back only the receipt. Others may have the same content, which
// is left to the collector.
func (s *server) deleteArchive(c call) (any, error) {
	if err := c.may("delete"); err != nil {
		return nil, err
	}
	sum, err := s.ownID(c)
	if err != nil {
		return nil, err
	}
	packages, err := c.store.List(c.Context(), kinds.Package, c.namespaceOrDefault())
	if err != nil {
		return nil, err
	}
	for _, pkg := range packages {
		for _, code := range archives(pkg.(*v1.Package)) {
			if code.Checksum != nil && code.Checksum.Sum == sum {
				return nil, wire.Errorf(http.StatusConflict,
					"%s uses the archive; delete that first", Describe(pkg))
			}
		}
	}
	// The cutoff is well ahead, since storage has a clock of its own.
	return wire.None{}, s.Storage.Delete(c.Context(),
		protocol.ReceiptKey(c.namespaceOrDefault(), sum), time.Now().Add(time.Hour))
}

// claimUploads checks that the namespace has uploaded each archive that a Package
// names by checksum or by its address here, and rewrites both forms as one.
func (s *server) claimUploads(ctx context.Context, pkg *v1.Package) error {
	for name, code := range archives(pkg) {
		sum := cmp.Or(code.Checksum, &v1.Checksum{}).Sum
		address, _ := url.Parse(code.URL) // It has been checked.
		id := address.Query().Get("id")
		switch {
		case address.Path == archivePath && isSum(id) && (sum == "" || sum == id):
			sum = id
		case len(code.Literal) > 0 || code.Path != "" || sum == "" ||
			code.URL != "" && code.URL != protocol.UploadURL(sum):
			continue
		}
		if has, err := s.has(ctx, pkg.Namespace, sum); err != nil {
			return err
		} else if !has {
			return Invalid([]specs.Fault{
				{
					Field: name,
					Message: fmt.Sprintf("the namespace %s has no archive %s; upload it to %s",
						pkg.Namespace, sum, archivePath+inNamespace(pkg.Namespace)),
				},
			})
		}
		*code = *uploadedArchive(sum)
	}
	return nil
}
