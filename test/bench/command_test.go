package bench

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
	"gitfn.dev/gitfn/test/support/poll"
)

// These servers do next to nothing, so that the proxy takes as large a share of the time as it can.
var commandServers = []struct{ name, environment, file, code, command string }{
	{
		"Node's http", "node", "server.js",
		nodeAnswer + `require("http").createServer((req, res) => res.end(answer(req.url))).listen(process.env.PORT, process.env.HOST);`,
		"node server.js",
	},
	{
		"gunicorn", "python", "wsgi.py",
		"def application(environ, respond):\n    body = b'x' * 20480 if environ['QUERY_STRING'] else b'hello'\n" +
			"    respond('200 OK', [('Content-Length', str(len(body)))])\n    return [body]\n",
		"gunicorn --threads 4 --bind $HOST:$PORT --log-level warning wsgi",
	},
}

// startByHand runs a server as a user would behind nginx, and returns once it answers.
func startByHand(b *testing.B, dir, command string) (address string, stop func()) {
	port := need.Port(b)
	server := exec.Command("sh", "-c", "exec "+command)
	server.Dir, server.Env = dir, append(os.Environ(), "HOST=127.0.0.1", "PORT="+port)
	check(b, server.Start())
	address = "127.0.0.1:" + port
	poll.Closely(b, time.Millisecond, "the server answers", func() bool {
		answer, _ := harness.Send(http.MethodGet, "http://"+address, "", "Connection", "close")
		return answer.Body == "hello"
	})
	return address, func() {
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait() // The signal is its cause.
	}
}

func BenchmarkCommand(b *testing.B) {
	harness.NotOnCluster(b)
	need.Tool(b, "gunicorn")
	for _, server := range commandServers {
		repo := gitserver.New(b)
		repo.Write("server/"+server.file, server.code)
		repo.Write("app.yaml", harness.Function("server", server.environment, "server",
			"command: "+server.command, "maxInstances: 1", "idleTimeout: 2s"))
		up, dir := serve(b, repo), filepath.Join(repo.Work, "server")

		var cold, byHand []time.Duration
		for range rounds {
			poll.Until(b, "no instance is left", func() bool {
				return up.Metric("gitfn_instances") == 0 && up.Metric("gitfn_pool_instances") > 0
			})
			awaitQuiet(b, up)
			var stop func()
			byHand = append(byHand, timed(func() { _, stop = startByHand(b, dir, server.command) }))
			stop()
			cold = append(cold, timed(func() { up.WantBody("/server", "hello") }))
		}
		report(median(cold)-median(byHand) < 25*time.Millisecond, "under 25 ms more",
			"cold start of %s as a command: %s; started by hand, it answers after %s", server.name, ms(median(cold)), ms(median(byHand)))

		address, stop := startByHand(b, dir, server.command)
		nginx := startNginx(b, protocol.Instance{Network: "tcp", Address: address})
		reportSizes(b, server.name+" as a command", up.URL, nginx, "/server", "/server?large", 0.75)
		stop()
		up.Stop()
	}
}
