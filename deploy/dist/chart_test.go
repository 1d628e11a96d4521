package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/need"
)

func TestHelmTakesThePackedChartForTheFolder(t *testing.T) {
	helm := func(args ...string) string {
		output, err := exec.Command(need.Tool(t, "helm"), args...).CombinedOutput()
		if err != nil {
			t.Fatalf("helm %s: %v\n%s", args, err, output)
		}
		return string(output)
	}
	render := func(chart string) string { return helm("template", "gitfn", chart, "--include-crds") }
	want := render("../chart")
	for version, chartVersion := range map[string]string{
		"v1.2.3": "1.2.3", "v1.2.3-4-gabc-dirty": "1.2.3-4-gabc-dirty", "0123456": "0.0.0-g0123456",
	} {
		name, content, err := chart(os.DirFS("../.."), version)
		if err != nil || name != "gitfn-"+chartVersion+".tgz" {
			t.Fatalf("%s gives %s, %v", version, name, err)
		}
		packed, err := pack(content)
		if name = filepath.Join(t.TempDir(), name); err == nil {
			err = os.WriteFile(name, packed, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		about := strings.ReplaceAll(helm("show", "chart", name), `"`, "")
		if !strings.Contains(about, "\nversion: "+chartVersion+"\n") ||
			!strings.Contains(about, "appVersion: "+version+"\n") {
			t.Errorf("%s gives:\n%s", version, about)
		}
		if render(name) != want {
			t.Errorf("%s: the archive makes other objects than the folder", version)
		}
	}
}
