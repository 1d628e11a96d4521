package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
)

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([.-](txt|md|mit|bsd|apache|libyaml))?$`)

// licences joins the licences and notices of the modules in a program. Most licences require
// that their text is shipped with the program.
func licences(modules []*debug.Module) ([]byte, error) {
	args := []string{"list", "-m", "-f", "{{.Path}} {{.Dir}}"}
	for _, module := range modules {
		args = append(args, module.Path)
	}
	list := exec.Command("go", args...)
	list.Stderr = os.Stderr
	listed, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("find the modules: %w", err)
	}
	var joined []byte
	for line := range strings.Lines(string(listed)) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", module, err)
		}
		before := len(joined)
		for _, entry := range entries {
			if !licenceFile.MatchString(entry.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			joined = fmt.Appendf(joined, "==== %s: %s\n\n%s\n", module, entry.Name(), text)
		}
		if len(joined) == before {
			return nil, fmt.Errorf(
				"%s has no licence file by a known name; find its licence, and add the name to licenceFile", module)
		}
	}
	return joined, nil
}
