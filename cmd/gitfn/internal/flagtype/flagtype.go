// Package flagtype parses the values of flags and settings: limits, URLs and headers.
package flagtype

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"gitfn.dev/gitfn/cmd/gitfn/internal/exit"
	"gitfn.dev/gitfn/specs"
)

// AddLimits sets limits to the defaults, and adds the flags that change them.
func AddLimits(flags *pflag.FlagSet, limits *specs.Limits) {
	*limits = specs.DefaultLimits()
	flags.Var(Size(&limits.SpecBytes), "max-spec-size", "largest spec file, with aliases expanded")
	flags.Var(Count(&limits.SpecDepth), "max-spec-depth", "deepest YAML nesting")
	flags.Var(Size(&limits.ArchiveBytes), "max-archive-size", "largest archive, unpacked")
	flags.Var(Count(&limits.ArchiveFiles), "max-archive-files", "most files in an archive")
	flags.Var(Size(&limits.LiteralBytes), "max-literal-size", "largest literal")
}

// limitFlag is a flag for a number above zero, which can be written like 512Mi.
type limitFlag[T int | int64] struct {
	value *T
	kind  string
}

// Size is a flag for a number of bytes.
func Size[T int | int64](value *T) pflag.Value { return limitFlag[T]{value, "size"} }

// Count is a flag for a number of things.
func Count(value *int) pflag.Value { return limitFlag[int]{value, "int"} }

func (f limitFlag[T]) Type() string { return f.kind }

func (f limitFlag[T]) String() string {
	if f.kind == "size" {
		return resource.NewQuantity(int64(*f.value), resource.BinarySI).String()
	}
	return strconv.FormatInt(int64(*f.value), 10)
}

func (f limitFlag[T]) Set(text string) error {
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(1<<50) > 0 {
		return errors.New("want a number above zero, such as 2000 or 512Mi")
	}
	*f.value = T(quantity.Value())
	return nil
}

// ServerURL is a flag for a URL that names a server and no more. URL is nil if the flag is empty.
type ServerURL struct{ URL *url.URL }

// Type implements pflag.Value.
func (f *ServerURL) Type() string { return "URL" }

// String implements pflag.Value.
func (f *ServerURL) String() string {
	if f.URL == nil {
		return ""
	}
	return f.URL.String()
}

// Set implements pflag.Value.
func (f *ServerURL) Set(text string) error {
	if f.URL = nil; text == "" {
		return nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return errors.New("want a URL such as http://router.fission")
	}
	if parsed.User != nil || strings.TrimSuffix(parsed.Path, "/")+parsed.RawQuery+parsed.Fragment != "" {
		return errors.New("requests keep their own path, query and credentials; give only the scheme, host and port")
	}
	f.URL = parsed
	return nil
}

// FallbackUsage is the help of --fallback, which `gitfn up` and `gitfn serve` share.
const FallbackUsage = "server that gets the requests that match no route, such as Fission's router"

// SplitHeader reads the value of a --header flag.
func SplitHeader(header string) (name, value string, err error) {
	name, value, ok := strings.Cut(header, ":")
	if !ok {
		return "", "", exit.Usagef("write the header %q as 'Name: value'", header)
	}
	return name, strings.TrimSpace(value), nil
}
