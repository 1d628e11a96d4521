package process

import (
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"unicode/utf8"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/fetcher"
	"gitfn.dev/gitfn/runtime/internal/gateway"
	"gitfn.dev/gitfn/runtime/internal/languages"
	"gitfn.dev/gitfn/runtime/internal/peers"
)

// readAtStart matches the variables that an interpreter, the loader or the C
// library reads only as a process starts.
var readAtStart = regexp.MustCompile(`^(NODE_|UV_|PYTHON|LD_|DYLD_|LC_|OPENSSL_|SSL_CERT_|MALLOC_|GLIBC_|ICU_)|^(TZ|LANG|LANGUAGE)$`)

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

// baseVariables is the whole environment of a generic instance. Nothing comes
// from gitfn's own, but in a pod those of the container do.
func (i *instance) baseVariables() map[string]string {
	path, locale := "/usr/local/bin:/usr/bin:/bin", "C.UTF-8"
	if runtime.GOOS == "darwin" {
		path, locale = "/opt/homebrew/bin:"+path, "en_US.UTF-8"
	}
	if i.tool.path != "" {
		path = filepath.Dir(i.tool.path) + ":" + path
	}
	variables := map[string]string{"PATH": path, "LANG": locale, "HOME": i.path("home"), "TMPDIR": i.path("tmp")}
	maps.Copy(variables, i.backend.inherited)
	return variables
}

func checkVariables(variables map[string]string) error {
	for name, value := range variables {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return wire.Reject("%q cannot be a variable: its name has a \"=\", or its value a zero byte; pass it as a file, with secrets or configMaps", name)
		}
	}
	return nil
}

// provide writes a function's files and opens its gateway. It returns the
// function's variables, with those that lead to both.
func (i *instance) provide(load backend.Load) (map[string]string, error) {
	spec := &load.Version.Spec
	if err := fetcher.WriteFiles(i.path("secrets"), spec.Namespace, load.Secrets); err != nil {
		return nil, err
	}
	if err := fetcher.WriteFiles(i.path("configs"), spec.Namespace, load.ConfigMaps); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if i.backend.policy != nil {
		listener = peers.Only(listener, i.sandbox.Roots)
	}
	closeGateway, err := gateway.Open(listener, i.backend.router, spec.Key(), load.Version.Name, i.backend.log)
	if err != nil {
		return nil, err
	}
	i.atEnd(closeGateway)
	return languages.Variables(load.Env, i.path("secrets"), i.path("configs"), "http://"+listener.Addr().String()), nil
}
