package instance

import (
	"encoding/json"

	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/toolchain"
)

// Sample returns the optional sample that an interpreter's loads have turned out to need, or "".
func (r *Runtimes) Sample(tool toolchain.Tool) string {
	asked, _ := r.samples.Load(tool.Path)
	name, _ := asked.(string)
	return name
}

// StartParent starts a Python that can be the Parent in a Config like this one. It loads the
// samples, with the optional one if that is set. config.Dir must be no instance's, and need not exist.
func StartParent(config Config, sample string) (*sandbox.Parent, error) {
	scripts := config.Runtimes.Scripts
	samples, err := json.Marshal(scripts.Rehearsals(config.Language, sample))
	if err != nil {
		return nil, err
	}
	variables := config.baseVariables()
	variables["GITFN_SAMPLES"] = string(samples)
	args := append([]string{config.Tool.Path}, scripts.ParentArguments()...)
	return config.Sandbox.StartParent(args, asList(variables))
}
