package registry

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

// Wheel is a pure Python package, whose name is in lower-case letters.
type Wheel struct {
	Name, Version string
	Requires      []string
	Files         fs.FS
}

// Pip starts a Python package index at the Registry's URL. Unless token is empty,
// it wants that as the password, with any user name.
func Pip(t testing.TB, token string, wheels ...Wheel) *Registry {
	t.Helper()
	r, links := start(t, token), map[string][]byte{}
	for _, wheel := range wheels {
		file := wheel.Name + "-" + wheel.Version + "-py3-none-any.whl"
		links[wheel.Name] = fmt.Appendf(links[wheel.Name], "<a href=\"/files/%s\">%[1]s</a>\n", file)
		r.add(map[string]page{
			wheel.Name + "/": {"text/html", append([]byte("<!DOCTYPE html>\n"), links[wheel.Name]...)},
			"files/" + file:  {download, wheel.Pack(t)},
		})
	}
	return r
}

// Pack returns the content of the wheel's file.
func (w Wheel) Pack(t testing.TB) []byte {
	t.Helper()
	metadata := fmt.Appendf(nil, "Metadata-Version: 2.1\nName: %s\nVersion: %s\n", w.Name, w.Version)
	for _, requirement := range w.Requires {
		metadata = fmt.Appendf(metadata, "Requires-Dist: %s\n", requirement)
	}
	info := w.Name + "-" + w.Version + ".dist-info/"
	var packed bytes.Buffer
	out := zip.NewWriter(&packed)
	err := errors.Join(out.AddFS(w.Files), out.AddFS(Files(map[string]string{
		info + "METADATA": string(metadata),
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   "",
	})), out.Close())
	if err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}
