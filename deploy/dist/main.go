// Command dist packs a release: an archive of each program, the Helm chart, and their
// checksums. `make dist` runs it, in the project's root.
//
// The same files give the same bytes, whoever packs them and whenever.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

func main() {
	version := flag.String("version", "", "the version that the programs were built with")
	out := flag.String("out", "dist", "folder for the archives")
	flag.Parse()
	if err := run(*version, *out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// files holds an archive's content by path.
type files map[string][]byte

// program is the one executable in an archive.
const program = "gitfn"

func run(version, out string, programs []string) error {
	if !regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`).MatchString(version) {
		return fmt.Errorf("%q cannot be part of a file's name; set VERSION to one such as v1.2.3", version)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	write := func(name string, content files) error {
		packed, err := pack(content)
		if err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(packed), name)
		return os.WriteFile(filepath.Join(out, name), packed, 0o644)
	}
	for _, path := range programs {
		platform, content, err := bundle(path)
		if err == nil {
			err = write("gitfn_"+version+"_"+platform+".tar.gz", content)
		}
		if err != nil {
			return err
		}
	}
	name, content, err := chart(os.DirFS("."), version)
	if err == nil {
		err = write(name, content)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), sums, 0o644)
}

// bundle returns what goes with a program, and the OS_ARCH that it was built for.
func bundle(path string) (platform string, content files, err error) {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return "", nil, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	content = files{}
	for name, from := range map[string]string{program: path, "LICENSE": "LICENSE", "README.md": "README.md"} {
		if content[name], err = os.ReadFile(from); err != nil {
			return "", nil, err
		}
	}
	content["THIRD_PARTY_LICENSES"], err = licences(info.Deps)
	return settings["GOOS"] + "_" + settings["GOARCH"], content, err
}

// pack returns a reproducible .tar.gz, whose times, owners and order do not depend on this
// machine.
func pack(content files) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		// The time is fixed but not zero, which GNU tar would warn of.
		header := &tar.Header{
			Name:    name,
			Size:    int64(len(content[name])),
			Mode:    0o644,
			ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		}
		if name == program {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
