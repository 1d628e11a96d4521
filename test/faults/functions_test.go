package faults

import (
	"bufio"
	"context"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/need"
)

// dies has an instance of a busy function end in the middle of a client's request.
func (r *run) dies(name, function, misdeed string) fault {
	return fault{name, func(f *history.Fault) func() {
		caught, release := r.witness.catch(misdeed, func(run history.Run) bool { return strings.HasPrefix(run.ID, function+"-") })
		return func() {
			f.Function, f.Instance = function, receive(r, "a request runs", caught).Instance
			release()
			r.require("the instance has ended", func() bool { return !r.witness.lives(f.Instance) })
			r.require("another answers", func() bool { return r.call(r.t.Context(), function, "") })
		}
	}}
}

func (r *run) deaths() []fault {
	return []fault{r.dies("a crashes", "a", "crash"), r.dies("b crashes", "b", "crash"), r.dies("b leaks", "b", "leak")}
}

// failWork fails a run of each timer, of which only one may be tried again, and then a message and an asynchronous call.
func (r *run) failWork() fault {
	return fault{"work fails", func(*history.Fault) func() {
		return func() {
			for _, what := range []string{"once", "retried", history.Delivery, history.AsyncCall} {
				caught, release := r.witness.catch("fail", func(run history.Run) bool { return run.Timer == what || run.Kind == what })
				receive(r, "the work "+what+" comes", caught)
				release()
			}
		}
	}}
}

const bareServer = `const server = require("http").createServer((request, response) => response.end());
	server.listen(0, "127.0.0.1", () => console.log(server.address().port));
	process.stdin.on("end", () => process.exit()).resume();`

// neighbours returns the faults in which rogue misbehaves, over and over, while b races a bare server.
func (r *run) neighbours() []fault {
	cmd := exec.Command(need.Tool(r.t, "node"), "-e", bareServer)
	input, err := cmd.StdinPipe()
	r.must(err)
	output, err := cmd.StdoutPipe()
	r.must(err)
	r.must(cmd.Start())
	r.t.Cleanup(func() { _, _ = input.Close(), cmd.Wait() })
	port, err := bufio.NewReader(output).ReadString('\n')
	r.must(err)
	bare := "http://127.0.0.1:" + strings.TrimSpace(port)

	neighbour := func(does, misdeed string, callers int) fault {
		return fault{"a neighbour " + does, func(f *history.Fault) func() {
			f.Function = "rogue"
			return func() {
				race := history.Race{Neighbour: does, Calm: r.pace(bare)}
				ctx, cancel := context.WithCancel(r.t.Context())
				var calls sync.WaitGroup
				defer calls.Wait()
				defer cancel()
				until := r.witness.count("rogue", history.Request) + callers
				for range callers {
					calls.Go(func() {
						for ctx.Err() == nil {
							r.call(ctx, "rogue", misdeed)
						}
					})
				}
				r.require("the neighbour has begun", func() bool { return r.witness.count("rogue", history.Request) >= until })
				for race.Began = r.now(); len(race.Paces) < 10 && !race.Fair(); race.Ended = r.now() {
					race.Paces = append(race.Paces, r.pace(bare))
				}
				if *soak == 0 {
					r.t.Log(race)
				}
				r.record(func(h *history.History) { h.Races = append(h.Races, race) })
			}
		}}
	}
	return []fault{
		neighbour("crashes", "crash", 2), neighbour("hangs", "hang", 100), neighbour("spins", "spin", 1),
		neighbour("leaks", "leak", 1), neighbour("floods its log", "flood", 2),
	}
}

// pace returns how many calls b answers for each that the bare server answers meanwhile.
func (r *run) pace(bare string) float64 {
	ctx, cancel := context.WithCancel(r.t.Context())
	var answered atomic.Int64
	var racer sync.WaitGroup
	racer.Go(func() {
		for url := (*r.routers.Load())[0].url + "/b?kind=race"; ctx.Err() == nil; {
			if answer, err := r.post(ctx, url, ""); err == nil && answer.Status == http.StatusOK {
				answered.Add(1)
			}
		}
	})
	defer racer.Wait()
	defer cancel()
	// Enough of both laps and time that no one pause decides it.
	laps := 0
	for end := time.Now().Add(200 * time.Millisecond); laps < 200 || time.Now().Before(end); laps++ {
		_, err := r.post(ctx, bare, "")
		r.must(err)
	}
	return float64(answered.Load()) / float64(laps)
}
