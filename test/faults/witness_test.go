package faults

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync"

	"gitfn.dev/gitfn/test/faults/history"
	"gitfn.dev/gitfn/test/support/need"
)

// witness hears from each instance what it begins, and tells it how to go on; see
// testdata/index.mjs. So runs are on record even if gitfn or the instance dies next.
type witness struct {
	*recorder
	address *net.TCPAddr

	mu sync.Mutex
	// connected holds the processes that live.
	connected map[string]net.Conn
	trap      *trap
	// heard counts each function's runs.
	heard map[string]int
}

// doomed starts the ID of an asynchronous call that fails in every attempt.
const doomed = "doomed"

// trap holds the first run that matches until it is released, and then gives it an order.
type trap struct {
	matches  func(history.Run) bool
	order    string
	caught   chan history.Run
	released chan struct{}
}

func newWitness(r *recorder) *witness {
	listener := need.Listener(r.t)
	w := &witness{recorder: r, address: listener.Addr().(*net.TCPAddr), connected: map[string]net.Conn{}, heard: map[string]int{}}
	go func() {
		for n := 1; ; n++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go w.hear(conn, fmt.Sprint("#", n))
		}
	}()
	r.t.Cleanup(func() {
		listener.Close()
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, conn := range w.connected {
			conn.Close()
		}
	})
	return w
}

func (w *witness) hear(conn net.Conn, instance string) {
	defer conn.Close()
	w.mu.Lock()
	w.connected[instance] = conn
	w.mu.Unlock()
	for reports := json.NewDecoder(conn); ; {
		var report struct {
			history.Run
			Number int
		}
		if reports.Decode(&report) != nil {
			break
		}
		run, order := report.Run, "go"
		run.Moment, run.Instance = w.moment(), instance
		trap := w.spring(run)
		if trap != nil {
			order = trap.order
		}
		if strings.HasPrefix(run.ID, doomed) {
			order = "fail"
		}
		run.Spoiled = order != "go"
		w.record(func(h *history.History) { h.Runs = append(h.Runs, run) })
		go func() {
			if trap != nil {
				trap.caught <- run
				<-trap.released
			}
			fmt.Fprintln(conn, report.Number, order)
		}()
	}
	w.mu.Lock()
	delete(w.connected, instance)
	w.mu.Unlock()
}

func (w *witness) spring(run history.Run) (sprung *trap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard[run.Function+" "+run.Kind]++
	if w.trap != nil && w.trap.matches(run) {
		sprung, w.trap = w.trap, nil
	}
	return sprung
}

// catch sets the one trap.
func (w *witness) catch(order string, matches func(history.Run) bool) (caught <-chan history.Run, release func()) {
	t := &trap{matches, order, make(chan history.Run, 1), make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trap = t
	return t.caught, func() { close(t.released) }
}

func (w *witness) lives(instance string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.connected[instance] != nil
}

// living counts the loaded instances, and the children that they have started.
func (w *witness) living() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.connected)
}

func (w *witness) count(function, kind string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.heard[function+" "+kind]
}
