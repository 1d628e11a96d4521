package timer_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func fails(rw http.ResponseWriter, _ *http.Request) {
	http.Error(rw, "no\ndatabase", http.StatusInternalServerError)
}

func undelivered(rw http.ResponseWriter, _ *http.Request) {
	rw.Header().Set(protocol.UndeliveredHeader, "true")
	wire.Fail(rw, wire.Errorf(http.StatusServiceUnavailable, "the function could not start"))
}

func (w *rig) wantMessage(run v1.TimerRun, part string) {
	w.Helper()
	if !strings.Contains(run.Message, part) {
		w.Errorf("message %q, want %q in it", run.Message, part)
	}
}

func TestMethodAndPath(t *testing.T) {
	simulate(t, func(w *rig) {
		w.begin(spec{Cron: "@hourly", Method: "GET", Path: "/q1%2Fplan/a b#c?z=1&a=x y"})
		w.until("1h")
		if c := w.received()[0]; c.Method != http.MethodGet || c.ContentLength != 0 || c.RequestURI != "/functions/shop/report/q1%2Fplan/a%20b%23c?z=1&a=x%20y" {
			w.Errorf("got %s %s with length %d", c.Method, c.RequestURI, c.ContentLength)
		}
		w.push(spec{Cron: "@hourly", Path: "/100%"})
		w.until("2h")
		w.wantMessage(*w.status().LastRun, "%25")
	})
}

func TestALongRunOutlivesCommits(t *testing.T) {
	simulate(t, func(w *rig) {
		w.answer(takes(40 * time.Minute))
		r := w.begin(spec{Cron: "@hourly"})
		w.until("1h5m")
		w.push(spec{Cron: "*/15 * * * *", FunctionRef: v1.FunctionReference{Name: "other"}})
		w.until("1h20m")
		w.push()
		w.until("1h25m")
		w.push(spec{Cron: "*/15 * * * *"})
		w.until("1h39m")
		w.wantStatus("Running", 0, 2)
		w.until("1h40m")
		w.wantStatus("Succeeded", 1, 2)
		w.until("1h45m")
		w.wantCalls("1h0m0s", "1h45m0s")

		w.push()
		w.until("2h24m")
		w.wantLeases(1)
		if w.received()[1].Context().Err() != nil || r.counted(w)["Succeeded"] != 1 {
			w.Error("the removal of the trigger ended its run")
		}
		w.until("2h26m")
		w.wantLeases(0)
	})
}

func TestConcurrencyPolicyHoldsAcrossReplicas(t *testing.T) {
	for policy, want := range map[v1.ConcurrencyPolicy]struct {
		calls  []string
		missed int64
	}{
		v1.Forbid: {[]string{"1m0s", "4m0s"}, 3},
		v1.Allow:  {[]string{"1m0s", "2m0s", "3m0s", "4m0s", "5m0s"}, 0},
	} {
		t.Run(string(policy), func(t *testing.T) {
			simulate(t, func(w *rig) {
				w.answer(takes(150 * time.Second))
				w.begin(spec{Cron: "* * * * *", ConcurrencyPolicy: policy})
				w.start()
				w.until("5m30s")
				w.wantCalls(want.calls...)
				w.wantStatus("Running", 0, want.missed)
			})
		})
	}
}

func TestRetries(t *testing.T) {
	t.Run("back off, with one ID", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(fails)
			w.begin(spec{Cron: "@hourly", Retries: 3})
			w.until("1h0m2s")
			w.wantStatus("Running", 2, 0)
			w.until("1h30m")
			w.wantCalls("1h0m0s", "1h0m1s", "1h0m3s", "1h0m7s")
			run := w.wantStatus("Failed", 4, 0)
			w.wantMessage(run, "status 500: no database")
			w.wantFailed(4)
			for _, c := range w.received() {
				if id := c.Header.Get(protocol.RequestIDHeader); id != run.ID {
					w.Errorf("an attempt has the ID %s, want %s", id, run.ID)
				}
			}
		})
	})
	t.Run("end with a success", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(fails)
			w.begin(spec{Cron: "@hourly", Retries: 3})
			w.until("1h")
			w.answer(nil)
			w.until("1h30m")
			w.wantStatus("Succeeded", 2, 0)
		})
	})
	t.Run("end with the trigger", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(fails)
			w.begin(spec{Cron: "@hourly", Retries: 100})
			w.until("1h0m2s")
			w.push()
			w.until("1h30m")
			w.wantCalls("1h0m0s", "1h0m1s")
			w.wantFailed(2)
		})
	})
}

func TestAnUndeliveredCall(t *testing.T) {
	t.Run("is no attempt, and follows a renamed function", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/functions/shop/renamed/" {
					undelivered(rw, r)
				}
			})
			w.begin(spec{Cron: "@hourly"})
			w.until("1h1m")
			w.push(spec{Cron: "@hourly", FunctionRef: v1.FunctionReference{Name: "renamed"}})
			w.until("1h2m")
			w.wantStatus("Succeeded", 1, 0)
		})
	})
	t.Run("is given up in the end", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(undelivered)
			w.begin(spec{Cron: "@hourly"})
			w.until("1h3m")
			w.wantMessage(w.wantStatus("Failed", 0, 0), "status 503: the function could not start")
		})
	})
	t.Run("is one that found no router", func(t *testing.T) {
		simulate(t, func(w *rig) {
			away := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }}
			router := w.router.Transport
			w.router.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				if time.Since(w.began) < 61*time.Minute {
					return away.RoundTrip(r)
				}
				return router.RoundTrip(r)
			})
			w.begin(spec{Cron: "@hourly"})
			w.until("1h2m")
			w.wantStatus("Succeeded", 1, 0)
		})
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestACallThatMayHaveRunIsNotRepeated(t *testing.T) {
	for name, function := range map[string]http.HandlerFunc{
		"no answer": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"half an answer": func(rw http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(rw).Flush()
			panic(http.ErrAbortHandler)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *rig) {
				w.begin(spec{Cron: "@hourly", Method: "GET"})
				// This leaves an idle connection, on which net/http would repeat a GET.
				w.until("59m59s")
				w.must(w.router.AwaitSequence(w.Context(), "main", 1))
				w.answer(function)
				w.until("1h30m")
				w.wantCalls("59m59s", "1h0m0s")
				w.wantStatus("Failed", 1, 0)
			})
		})
	}
}

func TestShutdown(t *testing.T) {
	for name, tc := range map[string]struct {
		function http.HandlerFunc
		result   string
		attempts int32
		waits    time.Duration
	}{
		"lets a short run finish":   {takes(20 * time.Second), "Succeeded", 1, 20 * time.Second},
		"cuts a long run":           {takes(time.Hour), "Interrupted", 1, 30 * time.Second},
		"waits for no retry":        {fails, "Interrupted", 1, 0},
		"sends no undelivered call": {undelivered, "Interrupted", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *rig) {
				w.answer(tc.function)
				r := w.begin(spec{Cron: "@every 10s", ConcurrencyPolicy: v1.Allow, Retries: 1})
				w.until("10s")
				r.stop()
				if waited := time.Since(w.began) - 10*time.Second; waited != tc.waits {
					w.Errorf("stopped after %s, want %s", waited, tc.waits)
				}
				w.wantCalls("10s")
				w.wantStatus(tc.result, tc.attempts, 0)

				// Each has a retry left.
				w.answer(nil)
				w.push(spec{Cron: "@every 10s", Retries: 1, Suspend: true})
				w.start()
				w.until("1m")
				if tc.result == "Interrupted" {
					w.wantStatus("Succeeded", tc.attempts+1, 0)
				}
				w.wantFailed()
			})
		})
	}
}

func TestARunCutByACrash(t *testing.T) {
	crash := func(w *rig, s spec) *replica {
		w.answer(takes(time.Hour))
		r := w.begin(s)
		w.until("1h10m")
		r.kill()
		w.answer(nil)
		return w.start()
	}
	t.Run("is listed if it has no retries", func(t *testing.T) {
		simulate(t, func(w *rig) {
			r := crash(w, spec{Cron: "@hourly"})
			w.until("1h10m15s")
			w.wantStatus("Interrupted", 1, 0)
			w.until("2h")
			w.wantCalls("1h0m0s", "2h0m0s")
			w.wantFailed(1)
			if n := r.counted(w)["Interrupted"]; n != 1 {
				w.Errorf("%v interrupted runs in the metric, want 1", n)
			}
		})
	})
	t.Run("is resumed by one replica if it has", func(t *testing.T) {
		simulate(t, func(w *rig) {
			crash(w, spec{Cron: "@hourly", Retries: 1})
			w.start()
			w.until("1h30m")
			run := w.wantStatus("Succeeded", 2, 0)
			if calls := w.received(); len(calls) != 2 || calls[1].Header.Get(protocol.RequestIDHeader) != run.ID {
				w.Errorf("the calls of %s were %v", run.ID, calls)
			}
			w.wantFailed()
		})
	})
	t.Run("is listed even if its trigger has gone", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(takes(time.Hour))
			r := w.begin(spec{Cron: "@hourly", Retries: 3})
			w.until("1h10m")
			r.kill()
			w.push()
			w.start()
			w.until("1h20m")
			w.wantCalls("1h0m0s")
			w.wantFailed(1)
			w.wantLeases(0)
		})
	})
	t.Run("is listed with the others that overlapped", func(t *testing.T) {
		simulate(t, func(w *rig) {
			crash(w, spec{Cron: "1-3 1 * * *", ConcurrencyPolicy: v1.Allow})
			w.until("1h20m")
			w.wantFailed(1, 1, 1)
		})
	})
}

func TestARunInARecordWithNoOpenRunsIsListed(t *testing.T) {
	simulate(t, func(w *rig) {
		r := w.begin(spec{Cron: "@hourly"})
		w.until("1h")
		r.stop()
		var leases coordinationv1.LeaseList
		w.must(w.api.List(w.Context(), &leases))
		lease := &leases.Items[0]
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("killed"), RenewTime: new(metav1.NowMicro())}
		lease.Annotations["gitfn.dev/record"] = `{"cron": "@hourly", "anchor": "2000-01-01T00:00:00Z", "claimed": "2000-01-01T01:00:00Z",
			"lastRun": {"id": "old", "time": "2000-01-01T01:00:00Z", "result": "Running"}}`
		w.must(w.api.Update(w.Context(), lease))
		w.start()
		w.until("2h")
		w.wantFailed(1)
		w.wantCalls("1h0m0s", "2h0m0s")
	})
}

func TestRetriesGoOnAfterARestart(t *testing.T) {
	simulate(t, func(w *rig) {
		w.answer(fails)
		r := w.begin(spec{Cron: "@hourly", Retries: 4})
		w.until("1h0m4s")
		r.stop()
		w.start()
		w.until("1h30m")
		w.wantCalls("1h0m0s", "1h0m1s", "1h0m3s", "1h0m7s", "1h0m15s")
		w.wantFailed(5)
	})
}

func TestFailedRunsWaitForTheListAndTicksGoOn(t *testing.T) {
	simulate(t, func(w *rig) {
		w.answer(fails)
		w.failed.Full.Store(true)
		r := w.begin(spec{Cron: "@hourly"})
		w.until("2h30m")
		if run, err := r.Run(w.Context(), nightly); err != nil || run.Result != "Failed" {
			w.Errorf("a run by hand gave %+v and %v", run, err)
		}
		r.stop()
		w.failed.Full.Store(false)
		w.start()
		w.until("2h40m")
		w.wantCalls("1h0m0s", "2h0m0s", "2h30m0s")
		w.wantFailed(1, 1, 1)
	})
}

func TestRunNow(t *testing.T) {
	simulate(t, func(w *rig) {
		w.answer(takes(time.Minute))
		r := w.begin(spec{Cron: "@hourly", Suspend: true})
		w.until("0s")
		run, err := r.Run(w.Context(), nightly)
		w.must(err)
		if recorded := w.wantStatus("Succeeded", 1, 0); run.ID != recorded.ID || run.Result != "Succeeded" {
			w.Errorf("got %+v, and the status has %+v", run, recorded)
		}

		impatient, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if _, err := r.Run(impatient, nightly); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("got %v, want the caller's own timeout", err)
		}
		for _, replica := range []*replica{r, w.start()} {
			if _, err := replica.Run(w.Context(), nightly); wire.StatusOf(err) != http.StatusConflict {
				w.Errorf("got %v while the run goes on, want 409", err)
			}
		}
		w.until("3m")
		w.wantCalls("0s", "1m0s")
		w.wantStatus("Succeeded", 1, 0)

		if _, err := r.Run(w.Context(), types.NamespacedName{Namespace: "shop", Name: "nope"}); wire.StatusOf(err) != http.StatusNotFound {
			w.Errorf("got %v for an unknown trigger, want 404", err)
		}
	})
}
