//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/registry"
)

const token = "s3cr3t-t0ken-value"

// ownSettings clears what this machine has set for its own tools.
func (m *machine) ownSettings() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(strings.ToUpper(name), "NPM_CONFIG_") || strings.HasPrefix(name, "PIP_") {
			m.wrapper = append(m.wrapper, "-u", name)
		}
	}
	m.wrapper = append([]string{"env"}, m.wrapper...)
}

func greeter(t *testing.T, token string) *registry.Registry {
	return registry.NPM(t, token, registry.Files(map[string]string{
		"package.json": `{"name": "greeter", "version": "1.0.0", "bin": {"greet": "greet"}}`,
		"index.js":     `module.exports = "hello";`,
		"greet":        "#!/bin/sh\necho hello\n",
	}))
}

func TestBuildsKeepTheOperatorsRegistriesButNotTheirLogins(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		need.Tool(t, "npm")
		npm, private := greeter(t, ""), registry.NPM(t, token, registry.Files(map[string]string{
			"package.json": `{"name": "@team/own", "version": "1.0.0"}`, "index.js": `module.exports = "own";`,
		}))
		pip := registry.Pip(t, "", registry.Wheel{Name: "greeter", Version: "1.0", Files: registry.Files(map[string]string{"greeter.py": `text = "hello"`})})
		m.ownSettings()
		m.write(m.home+"/.npmrc", fmt.Sprintf("registry = %s\r\n@team:registry=%s\r\n//%s/:_authToken=%s\r\n", npm.URL, private.URL, private.Host, token))
		m.write(m.home+"/.config/pip/pip.conf", fmt.Sprintf("[global]\nindex-url = http://me:%s@%s/\n", token, pip.Host))
		m.write(m.home+"/.config/go/env", "GOPROXY=https://me:"+token+"@go.example.com,direct\n")
		m.Env = append(m.Env, "HTTPS_PROXY=http://me:"+token+"@127.0.0.1:1", "NO_PROXY=127.0.0.1", "NPM_CONFIG__AUTH="+token)

		m.repo.Write("node/package.json", `{"dependencies": {"greeter": "1.0.0"}, "scripts": {"build": "greet > built; node -e 'process.memoryUsage()'"}}`)
		m.repo.Write("node/index.js", `module.exports = async () => ({status: 200, body: require("greeter") + " " + require("fs").readFileSync("built")});`)
		m.repo.Write("python/requirements.txt", "greeter")
		m.repo.Write("python/main.py", "import greeter\ndef main():\n    return greeter.text\n")
		m.repo.Write("seen/build.sh", `(env; find "$HOME" -type f -exec cat {} +) > seen`)
		m.repo.Write("seen/main.sh", "cat seen")
		specs := harness.Environment("python", "poolSize: 0") + harness.Environment("binary") +
			harness.Function("node", "node", "node") + harness.Function("python", "python", "python") + harness.Function("seen", "binary", "seen")
		m.repo.Write("app.yaml", harness.Environment("node", "poolSize: 1")+specs)
		m.deploy()
		m.WantBody("/node", "hello hello\n")
		m.WantBody("/python", "hello")
		if seen := m.Get("/seen").Body; strings.Contains(seen, token) || !strings.Contains(seen, "HTTPS_PROXY=http://127.0.0.1:1\n") {
			t.Errorf("want the proxy and no token; a build saw:\n%s", seen)
		}

		m.repo.Write("node/package.json", `{"dependencies": {"@team/own": "1.0.0"}}`)
		m.repo.Write("node/index.js", `module.exports = async () => ({status: 200, body: require("@team/own")});`)
		m.reject("sandbox", "builder.env", "--allow-read")
		m.SetSecret("npm", "NPM_TOKEN", token)
		m.repo.Write("node/.npmrc", "//"+private.Host+"/:_authToken=${NPM_TOKEN}\n")
		m.repo.Write("app.yaml", harness.Environment("node", "poolSize: 1", "builder: {envFrom: [{secretRef: {name: npm}}]}")+specs)
		m.deploy()
		m.WantBody("/node", "own")
	})
}

func TestAGitDependencyWorksThroughAllowRead(t *testing.T) {
	t.Parallel()
	need.Tool(t, "npm")
	m := newMachine(t, thisKernel)
	library := filepath.Join(m.home, "library")
	m.write(library+"/package.json", `{"name": "library", "version": "1.0.0"}`)
	m.write(library+"/index.js", `module.exports = "from git";`)
	for _, args := range [][]string{{"init", "--quiet"}, {"add", "."}, {"commit", "--quiet", "--message", "First"}} {
		m.repo.GitIn(library, args...)
	}
	m.repo.Write("f/package.json", fmt.Sprintf(`{"dependencies": {"library": "git+file://%s"}}`, library))
	m.repo.Write("f/index.js", `module.exports = async () => ({status: 200, body: require("library")});`)
	m.repo.Write("app.yaml", harness.Environment("node")+harness.Function("f", "node", "f"))
	m.reject("sandbox", "--allow-read")

	m.Stop()
	m.Args = append(m.Args, "--allow-read", library)
	m.Start()
	m.repo.Write("README", "Again")
	m.deploy()
	m.WantBody("/f", "from git")
}

func TestAPreviewPoisonsNothing(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		need.Tool(t, "npm")
		m.ownSettings()
		m.Args = append(m.Args, "--previews", "try")
		m.Env = append(m.Env, "npm_config_registry="+greeter(t, "").URL)
		m.repo.Write("f/package.json", `{"dependencies": {"greeter": "1.0.0"}}`)
		m.repo.Write("f/index.js", `module.exports = async ({request}) => {
			const fs = require("fs"), file = require.resolve("greeter");
			if (request.method === "POST") fs.writeFileSync(file, "poison");
			return {status: 200, body: fs.readFileSync(file, "utf8")};
		};`)
		// It reports what earlier builds have left in every place that it can write to.
		const places = `"$HOME" "$XDG_CACHE_HOME" "$npm_config_cache" "$GOPATH" "$TMPDIR" /tmp`
		mark := func(who string) {
			m.repo.Write("g/build.sh", `for d in `+places+`; do cat "$d/mark"; mkdir -p "$d"; echo `+who+` > "$d/mark"; done 2> /dev/null | sort -u > found; echo $$ $(date +%N) > run`)
		}
		mark("production")
		m.repo.Write("g/main.sh", `if [ "$QUERY_STRING" ]; then cat run; else cat found; fi`)
		m.repo.Write("app.yaml", harness.Environment("node")+harness.Environment("binary")+harness.Function("f", "node", "f")+harness.Function("g", "binary", "g"))
		m.deploy()

		mark("preview")
		host := m.preview()
		m.WantBody("/g", "", host...)
		if answer := m.Do("POST", "/f", "", host...); answer.Status != 500 {
			t.Errorf("a preview's write to node_modules gave %d %s", answer.Status, answer.Body)
		}
		m.WantBody("/f", `module.exports = "hello";`)

		// The merge has the same code, and is built again.
		ofPreview := m.Get("/g?run", host...).Body
		m.repo.Push()
		m.AwaitBody("/g", "production\n")
		if m.Get("/g?run").Body == ofPreview {
			t.Error("production serves what a preview has built")
		}
	})
}

// After a step, gitfn itself reads and cleans up the build's folder, with no sandbox.
func TestABuildCannotSteerGitfnThroughALink(t *testing.T) {
	t.Parallel()
	need.Tool(t, "npm")
	need.Tool(t, "go")
	m := newMachine(t, thisKernel)
	m.ownSettings()
	m.Env = append(m.Env, "npm_config_registry="+greeter(t, "").URL)
	private := filepath.Join(m.home, "private")
	kept, code := m.write(private+"/.cache/kept", token), m.write(private+"/main.go", "package "+strings.ReplaceAll(token, "-", ""))
	m.repo.Write("f/main.sh", "true")
	m.repo.Write("f/main.go", "package main")
	m.repo.Write("f/go.mod", "module f")
	m.repo.Write("f/index.js", "module.exports = () => {};")
	for _, tc := range []struct{ language, command string }{
		{"binary", `ln -s ` + kept + ` "$DEPLOY_PKG"`},
		{"binary", `ln -s ` + private + ` "$DEPLOY_PKG"`},
		{"binary", `cd ../..; mv src old; ln -s ` + m.home + ` src`},
		{"go", `ln -s ` + code + ` other.go`},
		{"node", `rm -r node_modules; ln -s ` + private + ` node_modules`},
	} {
		builder := fmt.Sprintf("builder: {command: %q}", tc.command)
		if tc.language == "node" {
			builder = "poolSize: 0"
			m.repo.Write("f/package.json", fmt.Sprintf(`{"dependencies": {"greeter": "1.0.0"}, "scripts": {"build": %q}}`, tc.command))
		}
		m.must(os.MkdirAll(m.home+"/f", 0o700))
		m.repo.Write("app.yaml", harness.Environment(tc.language, builder)+harness.Function("f", tc.language, "f"))
		m.reject("a link that leads out of its folder")
	}
	if _, err := os.Stat(kept); err != nil {
		t.Error(err)
	}
}

func TestToolchainsUnderTheOperatorsHome(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		// As nvm installs Node, and as pyenv puts a shim before a Python.
		nvm, pyenv := m.home+"/.nvm/versions/node/v20/bin", m.home+"/.pyenv"
		m.write(nvm+"/helper", "#!/bin/sh\necho helped\n")
		harness.Run(t, exec.Command("cp", "--dereference", need.Tool(t, "node"), nvm)).Want(t, 0)
		if exec.Command(nvm+"/node", "--version").Run() != nil { // It needs the libraries beside the original.
			m.must(os.Symlink(filepath.Join(need.Tool(t, "node"), "../../lib"), nvm+"/../lib"))
		}
		// As pipx installs a program, and as a Python is reached through two links.
		m.write(m.home+"/.local/share/pipx/tool/bin/tool", "#!/bin/sh\necho tool\n")
		m.must(os.Mkdir(m.home+"/.local/bin", 0o700))
		m.must(os.Symlink("../share/pipx/tool/bin/tool", m.home+"/.local/bin/tool"))
		m.must(os.Symlink(need.Tool(t, "/usr/bin/python3"), m.home+"/.local/bin/python3"))
		harness.Run(t, exec.Command(m.home+"/.local/bin/python3", "-m", "venv", "--without-pip", pyenv+"/versions/3")).Want(t, 0)
		m.write(pyenv+"/shims/python3", "#!/bin/sh\nexec "+pyenv+`/versions/3/bin/python3 "$@"`+"\n")
		login := m.write(m.home+"/.cargo/credentials.toml", token)
		m.write(m.home+"/.cargo/bin/cargo", "#!/bin/sh\necho cargo\n")
		m.Env = append(m.Env, "PATH="+strings.Join([]string{nvm, pyenv + "/shims", m.home + "/.cargo/bin", m.home + "/.local/bin", os.Getenv("PATH")}, ":"))

		m.repo.Write("node.js", `module.exports = async () => ({status: 200, body: process.execPath + " " + require("child_process").execSync("helper")});`)
		m.repo.Write("python.py", "import sys\ndef main():\n    return sys.prefix\n")
		m.repo.Write("f/build.sh", "(cargo; tool; python3 -c 'print(1)'; node -p 2; cat "+login+") > built; true")
		m.repo.Write("f/main.sh", "cat built")
		m.repo.Write("app.yaml", harness.Environment("node", "poolSize: 1")+harness.Environment("python", "poolSize: 1")+harness.Environment("binary")+
			harness.Function("node", "node", "node.js")+harness.Function("python", "python", "python.py")+harness.Function("f", "binary", "f"))
		m.deploy()
		m.WantBody("/node", nvm+"/node helped\n")
		m.WantBody("/python", pyenv+"/versions/3")
		m.WantBody("/f", "cargo\ntool\n1\n2\n")
	})
}
