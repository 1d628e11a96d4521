package toolsettings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// readWith reads a home that has one file, under variables that are only those given.
func readWith(t *testing.T, name, content string, env ...string) Settings {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	home := t.TempDir()
	for _, variable := range append(env, "HOME="+home, "XDG_CONFIG_HOME="+home+"/.config") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	if err := os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read()
}

func TestChoicesPassAndCredentialsDoNot(t *testing.T) {
	const npmrc, pipConf, goEnv = ".npmrc", ".config/pip/pip.conf", ".config/go/env"
	for name, tc := range map[string]struct {
		file, content string
		env           []string
		// want is the lines of the build's file, or its variables.
		want []string
	}{
		"npm": {npmrc, "\ufeff; ours\r\nregistry = \"https://me:SECRET@npm.example.com/\"\r\n@team:registry=https://team.example.com/?t=SECRET\r\n" +
			"//npm.example.com/:_authToken=SECRET\r\n_auth=SECRET\r\nkey=SECRET\r\ncert=SECRET\r\ngithub=SECRET\r\nlegacy-peer-deps=true\r\nca[]=\"o\\nne\"\r\nnodedir=/node\r\nca[]=two\r\n", nil,
			[]string{"registry=https://npm.example.com/", "@team:registry=https://team.example.com/", "legacy-peer-deps=true", `ca[]="o\nne"`, "nodedir=/node", "ca[]=two"}},
		"npm with variables": {npmrc, "registry=https://${NPM_HOST}/${NPM_TOKEN}\n", []string{"NPM_HOST=npm.example.com", "NPM_TOKEN=SECRET"},
			[]string{"registry=https://npm.example.com/"}},
		"pip": {pipConf, "[global]\nindex-url: https://me:SEC@RET@pypi.example.com/simple\nextra-index-url =\n    https://SECRET@a.example.com\n    https://b.example.com\n" +
			"client-cert = /SECRET.pem\ncert = /ca.pem\n[install]\ntrusted-host = a.example.com\n", nil,
			[]string{"[global]", "index-url=https://pypi.example.com/simple", "extra-index-url=https://a.example.com https://b.example.com", "cert=/ca.pem", "trusted-host=a.example.com"}},
		"go": {goEnv, "GOPROXY=https://me:SECRET@go.example.com|direct\nGOPRIVATE=example.com/*\nGOAUTH=SECRET\n", nil,
			[]string{"GOPROXY=https://go.example.com|direct", "GOPRIVATE=example.com/*"}},
		"variables": {"none", "", []string{
			"https_proxy=me:SECRET@proxy:3128", "NO_PROXY=a,b", "PIP_INDEX_URL=https://me:SEC,R|E/T@pypi.example.com", "npm_config_//a/:_authToken=SECRET", "NETRC=/SECRET",
		}, []string{"https_proxy=proxy:3128", "NO_PROXY=a,b", "PIP_INDEX_URL=https://pypi.example.com"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := readWith(t, tc.file, tc.content, tc.env...)
			got := slices.Concat(s.Env, strings.Split(s.Files[tc.file], "\n"))
			for _, want := range tc.want {
				if !slices.Contains(got, want) {
					t.Errorf("%q is not among %q", want, got)
				}
			}
			if all := fmt.Sprint(s.Env, s.Files, s.Read); strings.Contains(all, "SEC") || !s.Withheld {
				t.Errorf("Withheld is %v, and a build gets %s", s.Withheld, all)
			}
		})
	}
}

func TestFilesThatSettingsNameAreOpened(t *testing.T) {
	s := readWith(t, ".npmrc", "cafile=/certs/npm.pem\n", "SSL_CERT_DIR=/a:/b", "GOPROXY=file:///modules,off", "PIP_FIND_LINKS=/wheels https://a.example.com")
	for _, want := range []string{"/a", "/b", "/certs/npm.pem", "/modules", "/wheels"} {
		if !slices.Contains(s.Read, want) {
			t.Errorf("%s is not among %q", want, s.Read)
		}
	}
}
