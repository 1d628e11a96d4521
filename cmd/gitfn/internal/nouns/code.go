package nouns

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/internal/objects"
	"gitfn.dev/gitfn/specs/archive"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	source     = "spec.source"
	deployment = "spec.deployment"
)

// code is the files and folders that one flag names.
type code struct {
	paths []string
	// single is for --code, which is never zipped.
	single   bool
	checksum *v1.Checksum
}

func (f *Flags) hasCode() bool {
	return f.all("code") != nil || f.all("sourcearchive") != nil || f.all("deployarchive") != nil
}

// placeCode finds the code that the flags name, and has place say how a Package is to name it.
// If build is set, --code is source, as it is in git. Otherwise it is a deployment,
// unless it is Go, which always needs a build.
func (f *Flags) placeCode(build bool, place func(code) (*v1.Archive, error)) error {
	given := map[string][]string{source: f.all("sourcearchive"), deployment: f.all("deployarchive")}
	sums := map[string]string{source: f.last("srcchecksum"), deployment: f.last("deploychecksum")}
	file := f.last("code")
	if file != "" {
		if len(given[source])+len(given[deployment]) > 0 {
			return exit.Usagef("--code is all of the code; leave out --src and --deploy")
		} else if build && !isURL(file) || strings.HasSuffix(file, ".go") || f.last("buildcmd") != "" {
			given[source], sums[source], sums[deployment] = []string{file}, sums[source]+sums[deployment], ""
		} else {
			given[deployment] = []string{file}
		}
	}
	f.code = map[string]*v1.Archive{}
	for _, field := range []string{source, deployment} {
		c := code{single: file != ""}
		if sum := sums[field]; sum != "" {
			c.checksum = &v1.Checksum{Type: v1.SHA256, Sum: strings.ToLower(sum)}
		}
		var err error
		switch patterns := given[field]; {
		case patterns == nil && c.checksum != nil:
			err = exit.Usagef("a checksum goes with its archive: --srcchecksum with --src, and --deploychecksum with --deploy or --code")
		case patterns == nil:
		case slices.ContainsFunc(patterns, isURL) && len(patterns) > 1:
			err = exit.Usagef("a URL is a whole archive; give nothing beside it")
		case len(patterns) == 1 && !c.single && tarball.MatchString(patterns[0]):
			err = exit.Usagef(
				"gitfn unpacks only zips, and %s looks like a tarball; give a zip or a folder, or use --code to keep it whole",
				patterns[0])
		case isURL(patterns[0]):
			f.code[field] = &v1.Archive{URL: patterns[0], Checksum: c.checksum}
		default:
			if c.paths, err = expand(patterns); err == nil {
				f.code[field], err = place(c)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var tarball = regexp.MustCompile(`\.(tgz|tar(\.(gz|bz2|xz|zst))?)$`)

func isURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

// expand returns absolute paths, each once.
func expand(patterns []string) (all []string, _ error) {
	for _, pattern := range patterns {
		matches := []string{pattern}
		if _, err := os.Stat(pattern); err != nil {
			if matches, _ = filepath.Glob(pattern); len(matches) == 0 { // A malformed pattern matches nothing.
				return nil, fmt.Errorf("found no code at %q; check the path", pattern)
			}
		}
		for _, match := range matches {
			absolute, err := filepath.Abs(match)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(all, absolute) && filepath.Base(absolute) != ".git" {
				all = append(all, absolute)
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("found no code at %q but .git; check the path", patterns)
	}
	return all, nil
}

// upload returns the code as a literal, or else stores it.
func (c code) upload(ctx context.Context, to objects.Uploader, namespace string) (*v1.Archive, error) {
	file, err := c.open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, err
	}
	if sum := fmt.Sprintf("%x", hash.Sum(nil)); c.checksum != nil && c.checksum.Sum != sum {
		return nil, fmt.Errorf("the code's checksum is %s, not %s; correct it, or leave it out", sum,
			c.checksum.Sum)
	}
	return objects.Archive(ctx, to, namespace, io.NewSectionReader(file, 0, size), size)
}

// open returns --code or a zip as it is. Anything else is zipped: one folder as
// the root, and several files and folders each under its last name.
func (c code) open() (*os.File, error) {
	first, err := os.Stat(c.paths[0])
	if err != nil {
		return nil, err
	}
	if len(c.paths) == 1 && first.Mode().IsRegular() && (c.single || isZip(c.paths[0])) {
		return os.Open(c.paths[0])
	}
	var files []archive.File
	for _, given := range c.paths {
		name := filepath.Base(given)
		if len(c.paths) == 1 && first.IsDir() {
			name = "."
		}
		if files, err = archive.AddFiles(files, given, name); err != nil {
			return nil, err
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no files; check the path", c.paths[0])
	}
	zip, err := os.CreateTemp("", "gitfn-code-")
	if err != nil {
		return nil, err
	}
	// Without a name, it is freed however the command ends.
	if err = os.Remove(zip.Name()); err == nil {
		err = archive.Write(zip, files)
	}
	if err == nil {
		_, err = zip.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = zip.Close()
		return nil, err
	}
	return zip, nil
}

func isZip(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false // The next to open it reports that.
	}
	defer file.Close()
	return archive.IsZipFile(file)
}
