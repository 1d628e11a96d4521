//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestAWriteBesideTheCodeIsRefusedAndExplained(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		need.Tool(t, "node")
		need.Tool(t, "python3")
		specs := harness.Environment("node", "poolSize: 1") + harness.Environment("python", "poolSize: 1") + harness.Environment("binary")
		functions := map[string]struct{ language, file, code string }{
			"throws":  {"node", "throws.js", `module.exports = async () => require("fs").appendFileSync("./data.db", "a");`},
			"catches": {"node", "catches.mjs", `import {appendFile} from "fs/promises"; export default () => appendFile("data.db", "a").catch(() => ({status: 500}));`},
			"sqlite":  {"python", "sqlite.py", "import sqlite3\ndef main():\n    sqlite3.connect('data.db')\n"},
			"excepts": {"python", "excepts.py", "def main():\n    try:\n        open('data.db', 'a')\n    except OSError:\n        return '', 500\n"},
			"shell":   {"binary", "shell.sh", "echo a >> data.db"},
		}
		for name, f := range functions {
			m.repo.Write(f.file, f.code)
			specs += harness.Function(name, f.language, f.file)
		}
		m.repo.Write("app.yaml", specs)
		m.deploy()
		for name := range functions {
			if answer := m.Get("/" + name); answer.Status != 500 {
				t.Errorf("%s answered %d", name, answer.Status)
			}
			m.AwaitOutput([]string{"logs", name}, "$TMPDIR", "data: true")
		}

		m.repo.Write("throws.js", `require("fs").mkdirSync("uploads");`)
		m.reject("uploads", "data: true")
	})
}

func TestDataOutlivesEverything(t *testing.T) {
	eachKernel(t, []kernel{thisKernel, oldest}, func(t *testing.T, _ kernel, m *machine) {
		need.Tool(t, "node")
		m.Args = append(m.Args, "--previews", "try")
		write := func(mark string, names ...string) {
			m.repo.Write("f.js", `const fs = require("fs"), file = process.env.GITFN_DATA_DIR + "/marks";
				module.exports = async () => { fs.appendFileSync(file, "`+mark+`"); return {status: 200, body: fs.readFileSync(file, "utf8")}; };`)
			specs := harness.Environment("node", "poolSize: 1")
			for _, name := range names {
				specs += harness.Function(name, "node", "f.js", "data: true")
			}
			m.repo.Write("app.yaml", specs)
		}
		write("a", "f", "g")
		m.deploy()
		m.WantBody("/f", "a")
		m.WantBody("/f", "aa")
		m.WantBody("/g", "a")

		write("b", "g")
		m.deploy()
		write("c", "f", "g")
		m.deploy()
		m.WantBody("/f", "aac")
		host := m.preview()
		m.WantBody("/f", "c", host...)

		m.Kill()
		m.must(os.RemoveAll(filepath.Join(m.Data, "run")))
		m.Start().AwaitReady()
		m.WantBody("/f", "aacc")
		m.WantBody("/f", "cc", host...)

		m.repo.Git("push", "--quiet", m.repo.Bare, ":refs/heads/try")
		poll.Until(t, "the preview's data goes with it", func() bool {
			entries, _ := os.ReadDir(filepath.Join(m.Data, "functions"))
			return len(entries) == 1
		})
		m.WantBody("/f", "aaccc")
	})
}
