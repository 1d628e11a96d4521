// Package languages holds gitfn's runtimes: the programs that load a function
// and serve it over HTTP. Those for Node and Python are in node/ and python/,
// that for Go in host/, and that for any executable in binary/.
//
// All speak one protocol, on the listening socket that they get as their
// file 3. A request with protocol.VersionHeader goes to
// the function, and waits while protocol.LimitHeader others are open. Any other
// request is a control call:
//
//	POST /v2/specialize  loads a host.FunctionLoadRequest: 200 with a Loaded or no
//	                     body, 500 with the error's text, or 409 after the first load
//	POST /drain          200, once no request is open
//	POST /background     200, once the work that has outlived its answer so far has ended,
//	                     such as Node's waitUntil and an ASGI application's background tasks
//	POST /crash          200, once the function has thrown an error that nothing caught (Node only)
//	POST /timesheet      200 with a Timesheet (Python only, and not for an ASGI application)
package languages

import (
	"embed"
	"go/version"
	"maps"
	"os"
	"path/filepath"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

//go:embed host/gate.go host/lines.go host/main.go host/output.go host/response.go host/server.go
var hostSource embed.FS

//go:embed node python/*.py python/gitfn_runtime/*.py python/samples/*.py
var scripts embed.FS

// Loaded is the answer to a load.
type Loaded struct {
	// Sample names a rehearsal that would have made this load much faster. It
	// costs memory, so it is for when such functions are known to be in use.
	Sample string `json:"sample,omitempty"`
	// Warnings says what is doubtful about code that did load. The commit shows each after the
	// function's name.
	Warnings []string `json:"warnings,omitempty"`
	// Concurrency, if set, is how many requests the code takes at once. It counts only where the
	// Function sets no requestsPerInstance.
	Concurrency int `json:"concurrency,omitempty"`
	// TakesAhead is described in protocol.Instance.
	TakesAhead bool `json:"takesAhead,omitempty"`
}

// Timesheet says how the requests of an instance that takes one at a time have spent their time,
// since its last Timesheet.
type Timesheet struct {
	// Awake is the time in which they ran, or waited for a core.
	Awake time.Duration `json:"awake"`
	// Asleep is the time in which they waited for anything else, such as a database.
	Asleep time.Duration `json:"asleep"`
	// Open is the age of the request that is open now, or 0.
	Open time.Duration `json:"open"`
	// Idle is the time since the last request ended. It is 0 while one is open, and before the first.
	Idle time.Duration `json:"idle"`
}

// Variables returns a function's own variables, with those that lead to its files and its gateway.
func Variables(own map[string]string, secrets, configs, gateway string) map[string]string {
	variables := map[string]string{}
	maps.Copy(variables, own)
	maps.Copy(variables, map[string]string{
		"GITFN_SECRETS": secrets, "GITFN_CONFIGS": configs, "GITFN_URL": gateway,
	})
	variables["GITFN_TOPICS_URL"] = gateway + protocol.TopicsPath
	return variables
}

// Scripts is a folder that holds the runtimes for Node and Python.
type Scripts string

// WriteScripts replaces dir with the scripts that are embedded in gitfn.
func WriteScripts(dir string) (Scripts, error) {
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	return Scripts(dir), os.CopyFS(dir, scripts)
}

// Arguments returns what makes an interpreter of the given version run its runtime.
func (s Scripts) Arguments(language v1.Language, version string) []string {
	if language == v1.Python {
		return []string{"-u", filepath.Join(string(s), "python", "serve.py")}
	}
	var flags []string
	within := func(from, before string) bool { return !Older(version, from) && Older(version, before) }
	switch {
	case within("20.10", "20.19") || within("21.1", "22.7"):
		// These can tell an ES module by its syntax, but only if asked to.
		flags = []string{"--experimental-detect-module"}
	case within("20.19", "21") || !Older(version, "22.7"):
		// The warning would tell users to edit a package.json of gitfn's.
		flags = []string{"--disable-warning=MODULE_TYPELESS_PACKAGE_JSON"}
	}
	return append(flags, filepath.Join(string(s), "node", "serve.cjs"))
}

// ParentArguments returns what makes Python run the parent that its instances are forked from.
func (s Scripts) ParentArguments() []string {
	return []string{"-u", filepath.Join(string(s), "python", "forks.py")}
}

// Rehearsals returns the files of the samples that warm up a new instance: the
// usual ones, and extra if it is set. An interpreter compiles its code on first
// use, and that is most of the time of a cold start.
func (s Scripts) Rehearsals(language v1.Language, extra string) []string {
	names := map[v1.Language][]string{
		v1.Node:   {"module.js", "plain.cjs", "plain.cjs"},
		v1.Python: {"plain.py"},
	}[language]
	if extra != "" {
		names = append(names, extra)
	}
	for i, name := range names {
		names[i] = filepath.Join(string(s), string(language), "samples", filepath.Base(name))
	}
	return names
}

// ExtraSample returns the rehearsal that a language's loads can ask for in a Loaded.
func ExtraSample(language v1.Language) string {
	return map[v1.Language]string{v1.Node: "fetch.mjs", v1.Python: "with_flask.py"}[language]
}

// Older compares dotted versions. One that it cannot read is not older.
func Older(a, b string) bool {
	return version.IsValid("go"+a) && version.Compare("go"+a, "go"+b) < 0
}
