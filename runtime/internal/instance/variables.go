package instance

import (
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"unicode/utf8"

	"gitfn.dev/gitfn/internal/wire"
)

// readAtStart matches the variables that an interpreter, the loader or the C
// library reads only as a process starts.
var readAtStart = regexp.MustCompile(
	`^(NODE_|UV_|PYTHON|LD_|DYLD_|LC_|OPENSSL_|SSL_CERT_|MALLOC_|GLIBC_|ICU_)|^(TZ|LANG|LANGUAGE)$`)

// needsFreshProcess reports whether a running interpreter cannot take the variables.
func needsFreshProcess(variables map[string]string) bool {
	for name, value := range variables {
		// Only libraries read NODE_ENV. JSON cannot carry bytes that are not text.
		if name != "NODE_ENV" && readAtStart.MatchString(name) || !utf8.ValidString(value) {
			return true
		}
	}
	return false
}

// baseVariables is the whole environment of a generic instance. Nothing comes from gitfn's own.
func (c *Config) baseVariables() map[string]string {
	path, locale := "/usr/local/bin:/usr/bin:/bin", "C.UTF-8"
	if runtime.GOOS == "darwin" {
		path, locale = "/opt/homebrew/bin:"+path, "en_US.UTF-8"
	}
	if c.Tool.Path != "" {
		path = filepath.Dir(c.Tool.Path) + ":" + path
	}
	variables := map[string]string{
		"PATH": path, "LANG": locale, "HOME": filepath.Join(c.Dir, "home"), "TMPDIR": filepath.Join(c.Dir, "tmp"),
		// Without it, Express shows a caller the stack of an error. Any language can start Node.
		"NODE_ENV": "production",
	}
	maps.Copy(variables, c.Variables)
	return variables
}

func asList(variables map[string]string) (list []string) {
	for name, value := range variables {
		list = append(list, name+"="+value)
	}
	return list
}

func checkVariables(variables map[string]string) error {
	for name, value := range variables {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return wire.Reject("%q cannot be a variable: its name has a \"=\", "+
				"or its value a zero byte; pass it as a file, with secrets or configMaps",
				name)
		}
	}
	return nil
}
