package main

import (
	"os/exec"
	"strings"
	"testing"
)

// Each pod starts the fetcher twice, and pays for every package's initialisation and memory.
func TestImportsNoLargeLibrary(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, large := range []string{
		"k8s.io/client-go", "sigs.k8s.io/controller-runtime", "github.com/prometheus",
		"go.opentelemetry.io", "gitfn/specs/internal",
	} {
		if strings.Contains(string(packages), large) {
			t.Errorf("the fetcher imports %s; keep what needs it in another package", large)
		}
	}
}
