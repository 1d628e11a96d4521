package dump

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"gitfn.dev/gitfn/specs/fission"
)

// Fission is a running installation.
type Fission struct {
	Source Source
	// API is its controller, or for CRD the Kubernetes API server.
	API *Server
	// Storage is its storage service. Default: the way there through API.
	Storage *Server
	// Progress gets a line for each step.
	Progress io.Writer
}

// Take writes a dump, whole or not at all. It returns what is broken in Fission
// itself, which a restore will leave out.
func (f Fission) Take(ctx context.Context, name string) (broken []string, err error) {
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if broken, err = f.write(ctx, zip.NewWriter(file)); err != nil {
		return nil, err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	return broken, os.Rename(file.Name(), name)
}

func (f Fission) write(ctx context.Context, w *zip.Writer) (broken []string, err error) {
	m := &manifest{
		Format:   format,
		Source:   f.Source,
		State:    state{},
		Latest:   map[string]string{},
		Archives: map[string]string{},
	}
	// Triggers are listed first and Environments last, so that an object created
	// meanwhile leaves no dangling reference.
	var pins []version
	for i := range kinds {
		k := kinds[len(kinds)-1-i]
		if !f.Source.has(k) {
			continue
		}
		items, err := f.API.list(ctx, f.Source, k)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(f.Progress, "%s: %d\n", k.DumpKey, len(items))
		if f.Source == V01 {
			if items, pins, err = f.addVersions(ctx, k, items, pins, m.Latest); err != nil {
				return nil, err
			}
		}
		m.State[k.DumpKey], _ = json.Marshal(items) // Each has been parsed.
	}
	d, err := m.load(Options{})
	if err != nil {
		return nil, err
	}
	if broken, err = f.addArchives(ctx, w, d, m.Archives); err != nil {
		return nil, err
	}
	if d, err = m.load(Options{}); err != nil { // Now with the archives' sums.
		return nil, err
	}
	m.Faults = d.faults
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	entry, err := w.Create(manifestName)
	if err == nil {
		_, err = copyLimited(entry, bytes.NewReader(text), "the state", maxState)
	}
	return append(broken, m.Faults...), errors.Join(err, w.Close())
}

// addVersions gathers the pins of v0.1's triggers. For its functions, whose list
// has no code, it returns each one's latest version and the pinned ones.
func (f Fission) addVersions(
	ctx context.Context, k fission.Kind, items []json.RawMessage, pins []version, latest map[string]string,
) ([]json.RawMessage, []version, error) {
	var wanted []version
	for _, raw := range items {
		var item v01Item
		if err := json.Unmarshal(raw, &item); err != nil {
			return nil, nil, fmt.Errorf("the list of %s is not Fission's: %w", k.DumpKey, err)
		}
		if wanted = append(wanted, version{Name: item.Metadata.Name}); item.Function.UID != "" {
			pins = append(pins, item.Function)
		}
	}
	if k.Name != "Function" {
		return items, pins, nil
	}
	var functions []json.RawMessage
	have := map[version]bool{}
	for _, want := range append(wanted, pins...) {
		if have[want] {
			continue
		}
		path := "/v1/functions/" + url.PathEscape(want.Name)
		if want.UID != "" {
			path += "?uid=" + url.QueryEscape(want.UID)
		}
		var function Fields
		if err := f.API.getJSON(ctx, path, &function); want.UID != "" && errors.Is(err, errNotFound) {
			continue // That is a fault of the trigger.
		} else if err != nil {
			return nil, nil, err
		} else if function == nil {
			return nil, nil, fmt.Errorf("GET %s: the answer is empty", path)
		}
		got := version{want.Name, cmp.Or(want.UID, function.In("metadata").Text("uid"))}
		if have[got] = true; want.UID == "" {
			latest[got.Name] = got.UID
		}
		function.Set("metadata", got)
		encoded, _ := json.Marshal(function) // It came from JSON.
		functions = append(functions, encoded)
		fmt.Fprintf(f.Progress, "code of %q\n", got.Name+"@"+got.UID)
	}
	return functions, nil, nil
}

// addArchives stores what Packages have in the storage service, and names those that it has lost.
func (f Fission) addArchives(
	ctx context.Context, w *zip.Writer, d *Dump, sums map[string]string,
) (lost []string, err error) {
	// An entry is named after its sum, which is known only once all of it is here.
	spool, err := os.CreateTemp("", "gitfn-archive")
	if err != nil {
		return nil, err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	stored, total := map[string]bool{}, int64(0)
	for _, o := range d.Objects {
		for _, field := range archiveFields {
			written, address := o.Spec.In(field).Text("url"), storageURL(o.Spec.In(field))
			if address == nil || sums[written] != "" {
				continue
			}
			to := io.NewOffsetWriter(spool, 0)
			server, below := f.storageServer(address)
			sum, err := server.download(ctx, to, below, address)
			if errors.Is(err, errNotFound) {
				lost = append(lost, fmt.Sprintf("%s: the storage service does not have its %s", o.id(), field))
				continue
			} else if err != nil {
				return nil, fmt.Errorf(
					"the %s of the %s: %w; if the storage service is not reached that way, name it with --storage",
					field, o.id(), err)
			}
			if sums[written] = sum; stored[sum] {
				continue
			}
			size, _ := to.Seek(0, io.SeekCurrent) // Only a negative offset fails.
			if stored[sum], total = true, total+size; total > MaxCode {
				return nil, tooLarge("the code", MaxCode)
			}
			entry, err := w.CreateHeader(&zip.FileHeader{Name: archiveFolder + sum, Method: zip.Store})
			if err != nil {
				return nil, err
			}
			if _, err := io.Copy(entry, io.NewSectionReader(spool, 0, size)); err != nil {
				return nil, err
			}
			fmt.Fprintf(f.Progress, "%s of %s: %d bytes\n", field, o.id(), size)
		}
	}
	// A wrong address of the service also gives 404, and must not pass for lost archives.
	if len(lost) > 0 && len(stored) == 0 && f.Storage == nil {
		return nil, fmt.Errorf(
			"none of the %d archives was found by way of the API, so the storage service may be elsewhere; name it with --storage",
			len(lost))
	}
	return lost, nil
}

// storageServer returns the server, and the path on it, of the storage service that an
// address within the cluster names. The address itself is never called.
func (f Fission) storageServer(address *url.URL) (*Server, string) {
	if f.Storage != nil {
		return f.Storage, ""
	} else if f.Source == TPR {
		return f.API, "/proxy/storage"
	}
	service, rest, _ := strings.Cut(address.Hostname(), ".")
	namespace, _, _ := strings.Cut(rest, ".")
	if !isLabel(service) || !isLabel(namespace) {
		service, namespace = "storagesvc", "fission"
	}
	return f.API, fmt.Sprintf("/api/v1/namespaces/%s/services/%s:%s/proxy", namespace, service,
		cmp.Or(address.Port(), "80"))
}
