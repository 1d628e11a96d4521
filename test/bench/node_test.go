package bench

import (
	"fmt"
	"maps"
	"math/bits"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// nodeAnswer defines what a server answers for a URL. See reportSizes.
const nodeAnswer = `const large = "x".repeat(20 << 10), answer = (url) => (url.endsWith("large") ? large : "hello");` + "\n"

// nodeApps has, for each framework, an application that answers every path, and how that listens
// on its own.
var nodeApps = map[string]struct{ app, listen string }{
	"express": {`require("express")().get("/:name", (req, res) => res.send(answer(req.url)))`, `app.listen(socket)`},
	"koa":     {`new (require("koa"))().use((ctx) => { ctx.body = answer(ctx.url) })`, `app.listen(socket)`},
	"fastify": {`require("fastify")().get("/:name", async (req) => answer(req.url))`, `app.listen({path: socket})`},
	"hono": {
		`new (require("hono").Hono)().get("/:name", (c) => c.text(answer(c.req.url)))`,
		`require("@hono/node-server").createAdaptorServer(app).listen(socket)`,
	},
}

// BenchmarkNodeFrameworks compares each framework through gitfn with its own server behind nginx.
// Each side has one Node process.
func BenchmarkNodeFrameworks(b *testing.B) {
	harness.NotOnCluster(b)
	repo := gitserver.New(b)
	repo.Write("package.json", string(nodeManifest(b)))
	for name, app := range nodeApps {
		repo.Write(name+".js", nodeAnswer+fmt.Sprintf("const app = module.exports = %s, socket = process.argv[2];\nif (require.main === module) %s;\n", app.app, app.listen))
		repo.Write(name+".yaml", harness.Function(name, "node", name+".js", "include: [package.json]", "minInstances: 1", "maxInstances: 1"))
	}
	up := serve(b, repo)
	npmInstall(b, repo.Work)

	for _, name := range slices.Sorted(maps.Keys(nodeApps)) {
		b.Run(name, func(b *testing.B) {
			socket := filepath.Join(b.TempDir(), "socket")
			nginx := startPeer(b, socket, need.Tool(b, "node"), filepath.Join(repo.Work, name+".js"), socket)
			reportSizes(b, name, up.URL, nginx, "/"+name, "/"+name+"?large", 0.75)
		})
	}
}

// BenchmarkNodeFunctionsFramework compares a plain handler with the same one in Google's
// Functions Framework, behind nginx.
func BenchmarkNodeFunctionsFramework(b *testing.B) {
	harness.NotOnCluster(b)
	repo := gitserver.New(b)
	repo.Write("plain.js", `module.exports = async () => ({status: 200, body: "hello"});`)
	repo.Write("plain.yaml", harness.Function("plain", "node", "plain.js", "minInstances: 1", "maxInstances: 1"))
	up := serve(b, repo)

	dir := nodePeerFolder(b)
	check(b, os.WriteFile(filepath.Join(dir, "index.js"), []byte(`exports.hello = (req, res) => res.send("hello");`), 0o600))
	socket := filepath.Join(b.TempDir(), "socket")
	nginx := startPeer(b, socket, need.Tool(b, "node"), filepath.Join(dir, "node_modules/.bin/functions-framework"),
		"--source", dir, "--target", "hello", "--port", socket)
	rate, ratio := compareRates(b, up.URL+"/plain", nginx+"/plain", rounds)
	report(ratio >= 7, "7 or more", "a plain Node handler at 64 connections: %.0f a second; %.1f times the Functions Framework", rate, ratio)
}

// BenchmarkNodeScaling has fewer callers than one instance takes, and more work than one core does.
// Its baseline is the most that the cores could do.
func BenchmarkNodeScaling(b *testing.B) {
	harness.NotOnCluster(b)
	repo := gitserver.New(b)
	repo.Write("busy.js", `const used = () => process.cpuUsage().user + process.cpuUsage().system;
module.exports = async () => {
  for (const end = used() + 5000; used() < end; );
  return {status: 200, body: "hello"};
};`)
	repo.Write("busy.yaml", harness.Function("busy", "node", "busy.js"))
	up := serve(b, repo)
	// Even with the requests that the first load leaves behind, these are fewer than 80.
	const callers = 32
	loadFor(b, up.URL+"/busy", callers, 2*bits.Len(uint(runtime.NumCPU())), "--timeout", "60s") // Instances double every 2 s.
	rate, limit := loadFor(b, up.URL+"/busy", callers, 5, "--timeout", "60s").rate, float64(min(runtime.NumCPU(), callers))/0.005
	report(rate >= 0.8*limit, "0.8 or more", "a Node handler that computes for 5 ms, at %d connections: %.0f a second, %.2f of the most possible; %d instances",
		callers, rate, rate/limit, instancesOf(up))
}

// nodePeerFolder returns a new folder with the frameworks of the tests, and further packages.
func nodePeerFolder(b *testing.B, packages ...string) string {
	dir := b.TempDir()
	check(b, os.WriteFile(filepath.Join(dir, "package.json"), nodeManifest(b), 0o600))
	npmInstall(b, dir, packages...)
	return dir
}

func nodeManifest(b *testing.B) []byte {
	manifest, err := os.ReadFile(harness.Path("test/apps/testdata/node/package.json"))
	check(b, err)
	return manifest
}

func npmInstall(b *testing.B, dir string, packages ...string) {
	install := exec.Command(need.Tool(b, "npm"), append([]string{"install", "--no-audit", "--no-fund"}, packages...)...)
	install.Dir = dir
	harness.Run(b, install).Want(b, 0)
}

// startPeer runs a server that listens on socket, as it would run in production. It returns the
// URL of an nginx in front of it.
func startPeer(b *testing.B, socket, program string, args ...string) string {
	peer := exec.CommandContext(b.Context(), program, args...)
	peer.Env, peer.Stderr = []string{"NODE_ENV=production"}, os.Stderr
	check(b, peer.Start())
	b.Cleanup(func() { _ = peer.Wait() }) // It is killed.
	poll.Until(b, program+" listens", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return startNginx(b, protocol.Instance{Network: "unix", Address: socket})
}
