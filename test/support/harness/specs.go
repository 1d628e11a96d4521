package harness

import (
	"fmt"
	"strings"
)

// Object returns the YAML document of one object. Each of spec is a line.
func Object(kind, name string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: gitfn.dev/v1\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n", kind, name, strings.Join(spec, "\n  "))
}

// Environment returns an Environment that is named after its language. On a cluster, where pods
// are dear, its pool has one instance unless more says otherwise.
func Environment(language string, more ...string) string {
	if OnCluster() && !strings.Contains(strings.Join(more, ""), "poolSize") {
		more = append(more, "poolSize: 1", "maxPoolSize: 1")
	}
	return Object("Environment", language, append([]string{"runtime: {language: " + language + "}"}, more...)...)
}

// Function returns a Function that answers GET and POST at /NAME.
func Function(name, environment, path string, more ...string) string {
	return Object("Function", name, append([]string{"environment: " + environment, "path: " + path, "route: GET,POST /" + name}, more...)...)
}

// Handler returns the file name and the code of a handler that answers with text.
func Handler(language, name, text string) (file, code string) {
	switch language {
	case "node":
		return name + ".js", fmt.Sprintf("module.exports = async () => ({status: 200, body: %q});\n", text)
	case "python":
		return name + ".py", fmt.Sprintf("def main():\n    return %q\n", text)
	case "go":
		return name + ".go", fmt.Sprintf("package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(%q)) }\n", text)
	}
	return name + ".sh", fmt.Sprintf("printf %%s %q\n", text)
}
