package fission

import (
	"regexp"
	"strings"
)

// refused are the fields without which a caller or a function would get something else than
// in Fission. Each is in lower case and without indexes, and has what to do instead.
var refused = map[string]string{
	"spec.source.oci":           "name the code in an ArchiveUploadSpec",
	"spec.deployment.oci":       "name the code in an ArchiveUploadSpec",
	"spec.routeconfig":          "remove it, and send the host's traffic to gitfn's listener yourself",
	"spec.functionref.alias":    noVersions,
	"spec.functionref.version":  noVersions,
	"spec.invocation.maxage":    "remove it: a call waits until it succeeds, or is kept as failed work",
	"spec.invocation.onsuccess": "remove it, and have the function publish its result to $GITFN_TOPICS_URL",
	"spec.invocation.onfailure": "remove it: a call that has used up its attempts is kept, and `gitfn failed list` shows it",
	"spec.secrets.mountpath":    "remove it, and read the files at $GITFN_SECRETS/NAMESPACE/NAME",
	"spec.configmaps.mountpath": "remove it, and read the files at $GITFN_CONFIGS/NAMESPACE/NAME",
	"spec.tool":                 "remove it, as gitfn has no MCP server",
	"spec.state":                "remove it, and keep the function's state in a database",
}

const noVersions = "remove it to call the function as the commit has it, and use a rollout or `gitfn rollback` to move between commits"

var index = regexp.MustCompile(`\[\d+\]`)

// refusal says what to do instead of a field, or "" if the field can be left out with a warning.
func refusal(field string) string { return refused[strings.ToLower(index.ReplaceAllString(field, ""))] }

// refuseSwitches refuses the Function's fields that turn something on even when they are empty.
func (r *Result) refuseSwitches(in *functionSpec) {
	if in.Tool != nil {
		r.refuse("spec.tool", "spec.tool is not supported; %s", refusal("spec.tool"))
	}
	if in.State != nil {
		r.refuse("spec.state", "spec.state is not supported; %s", refusal("spec.state"))
	}
}
