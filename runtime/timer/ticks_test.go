package timer_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/live"
	"gitfn.dev/gitfn/internal/protocol"
	v1 "gitfn.dev/gitfn/specs/v1"
)

type spec = v1.TimeTriggerSpec

func TestATickCallsTheFunction(t *testing.T) {
	simulate(t, func(w *rig) {
		r := w.begin(spec{Cron: "0 6 * * *", TimeZone: "Asia/Kolkata"})
		w.until("25h")
		w.wantCalls("30m0s", "24h30m0s")

		run, calls := w.wantStatus("Succeeded", 1, 0), w.received()
		last := calls[1]
		got := []string{last.Method, last.RequestURI}
		for _, name := range []string{"X-Fission-Timer-Name", protocol.RequestIDHeader, protocol.ChannelHeader, protocol.SequenceHeader} {
			got = append(got, last.Header.Get(name))
		}
		if d := cmp.Diff([]string{"POST", "/functions/shop/report/", "nightly", run.ID, "main", "2"}, got); d != "" {
			w.Errorf("call (-want +got):\n%s", d)
		}
		if calls[0].Header.Get(protocol.RequestIDHeader) == run.ID {
			w.Errorf("two ticks share the ID %s", run.ID)
		}
		if due, next := run.Time.Sub(w.began), w.status().NextRun.Sub(w.began); due != last.at || next != due+24*time.Hour {
			w.Errorf("the last run was due after %s and the next is after %s", due, next)
		}
		if d := cmp.Diff(map[string]float64{"Succeeded": 2}, r.counted(w)); d != "" {
			w.Errorf("metric (-want +got):\n%s", d)
		}
	})
}

func TestCommitsAndRestartsKeepTheRhythm(t *testing.T) {
	simulate(t, func(w *rig) {
		w.until("7s")
		r := w.begin(spec{Cron: "@every 1m"})
		for _, at := range []string{"30s", "1m6.999s", "1m7s", "2m"} {
			w.until(at)
			w.push(spec{Cron: "@every 1m", FunctionRef: v1.FunctionReference{Name: "other"}, Retries: 1})
		}
		w.until("2m30s")
		r.stop()
		w.start()
		w.until("4m")
		w.wantCalls("1m7s", "2m7s", "3m7s")
		if last := w.received()[2]; last.URL.Path != "/functions/shop/other/" || last.Header.Get(protocol.SequenceHeader) != "6" {
			w.Errorf("the call went to %s with %v, want the latest commit's", last.URL, last.Header)
		}
	})
}

func TestANewScheduleHasNoPast(t *testing.T) {
	simulate(t, func(w *rig) {
		w.begin(spec{Cron: "@daily"})
		w.until("5h10m")
		w.push(spec{Cron: "@hourly"})
		w.until("6h30m")
		w.wantCalls("6h0m0s")
		w.wantStatus("Succeeded", 1, 0)
	})
}

func TestSuspendedTicksNeitherRunNorCount(t *testing.T) {
	simulate(t, func(w *rig) {
		w.begin(spec{Cron: "@every 1h"})
		w.until("1h30m")
		w.push(spec{Cron: "@every 1h", Suspend: true})
		w.until("4h1m")
		if next := w.status().NextRun; next != nil {
			w.Errorf("next run at %s while suspended", next)
		}
		w.push(spec{Cron: "@every 1h"})
		w.until("5h30m")
		w.wantCalls("1h0m0s", "5h0m0s")
		w.wantStatus("Succeeded", 1, 0)
	})
}

func TestDowntime(t *testing.T) {
	for name, tc := range map[string]struct {
		cron, down, up string
		calls          []string
		missed         int64
	}{
		"a tick fires late":                  {"0 6 * * *", "5h58m", "6h3m", []string{"6h3m0s"}, 0},
		"only the latest fires":              {"0-2 6 * * *", "5h58m", "6h3m", []string{"6h3m0s"}, 2},
		"past the deadline, none does":       {"0 6 * * *", "5h58m", "6h15m1s", nil, 1},
		"a tick that ran does not run again": {"0 6 * * *", "6h", "6h", []string{"6h0m0s"}, 0},
		"a year is not counted to its end":   {"* * * * * *", "0s", "8760h", []string{"8760h0m0s"}, 100_000 + 15*60 - 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *rig) {
				r := w.begin(spec{Cron: tc.cron})
				w.until(tc.down)
				r.stop()
				w.until(tc.up)
				r = w.start()
				w.until(tc.up + "0.5s")
				w.wantCalls(tc.calls...)
				if got, counted := w.status().MissedTicks, r.counted(w)["Missed"]; got != tc.missed || counted != float64(got) {
					w.Errorf("%d missed and %v in the metric, want %d", got, counted, tc.missed)
				}
			})
		})
	}
}

func TestNoCallWithoutAClaim(t *testing.T) {
	simulate(t, func(w *rig) {
		r := w.begin(spec{Cron: "0 9 * * *"})
		w.until("8h59m")
		r.link.down.Store(true)
		w.until("9h1m")
		w.wantCalls()
		r.stop()
		w.start()
		w.start()
		w.until("10h")
		w.wantCalls("9h1m0s")
	})
}

func TestAClaimWhoseAnswerIsLost(t *testing.T) {
	t.Run("runs once the server is back", func(t *testing.T) {
		simulate(t, func(w *rig) {
			r := w.begin(spec{Cron: "0 9 * * *"})
			w.until("8h59m")
			r.link.deaf.Store(true)
			w.until("9h")
			r.link.deaf.Store(false)
			w.until("10h")
			w.wantCalls("9h0m0.1s")
			w.wantStatus("Succeeded", 1, 0)
		})
	})
	t.Run("is not repeated after a restart", func(t *testing.T) {
		simulate(t, func(w *rig) {
			r := w.begin(spec{Cron: "0 9 * * *"})
			w.until("8h59m")
			r.link.deaf.Store(true)
			w.until("9h")
			r.kill()
			w.start()
			w.start()
			w.until("10h")
			w.wantCalls()
			w.wantStatus("Interrupted", 1, 0)
			w.wantFailed(1)
		})
	})
}

func TestARemovedTrigger(t *testing.T) {
	hourly := spec{Cron: "@hourly"}
	t.Run("loses its Lease, and returns without old ticks", func(t *testing.T) {
		simulate(t, func(w *rig) {
			r := w.begin(hourly)
			w.until("1h30m")
			w.wantLeases(1)
			w.push()
			w.until("1h31m")
			w.wantLeases(0)
			if series := r.counted(w); len(series) > 0 {
				w.Errorf("the metric still has %v", series)
			}
			w.until("5h1m")
			w.push(hourly)
			w.until("6h30m")
			w.wantCalls("1h0m0s", "6h0m0s")
			w.wantStatus("Succeeded", 1, 0)
		})
	})
	t.Run("returns without old ticks while its run goes on", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.answer(takes(100 * time.Minute))
			w.begin(spec{Cron: "@hourly", ConcurrencyPolicy: v1.Allow})
			w.until("1h30m")
			w.push()
			w.until("2h1m")
			w.push(spec{Cron: "@hourly", ConcurrencyPolicy: v1.Allow})
			w.until("2h50m")
			w.wantCalls("1h0m0s")
			w.wantStatus("Succeeded", 1, 0)
		})
	})
	t.Run("loses no tick if it is back in a moment", func(t *testing.T) {
		simulate(t, func(w *rig) {
			w.begin(hourly)
			w.until("59m59s")
			w.push()
			w.until("1h0m2s")
			w.push(hourly)
			w.until("1h30m")
			w.wantCalls("1h0m2s")
		})
	})
	t.Run("is tidied up if the timer was down", func(t *testing.T) {
		simulate(t, func(w *rig) {
			r := w.begin(hourly)
			w.until("1m")
			r.stop()
			w.push()
			w.start()
			w.until("2m")
			w.wantLeases(0)
		})
	})
	t.Run("is not inferred from a Release that cannot be read", func(t *testing.T) {
		simulate(t, func(w *rig) {
			r := w.begin(hourly)
			w.until("55m")
			r.stop()
			w.publish(&live.Channel{Err: errors.New("unreadable")})
			w.start()
			w.until("1h5m")
			w.push(hourly)
			w.until("1h30m")
			w.wantCalls("1h5m0s")
		})
	})
}

func TestStatusReachesANewObject(t *testing.T) {
	simulate(t, func(w *rig) {
		w.answer(func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusTeapot) })
		w.push(spec{Cron: "@hourly"})
		r := w.start()
		w.until("1h1m")
		informer, err := r.informers.FakeInformerFor(w.Context(), &v1.TimeTrigger{})
		w.must(err)

		first := w.mirror()
		informer.Add(first)
		w.until("1h1m")
		w.wantStatus("Failed", 1, 0)

		w.must(w.api.Delete(w.Context(), first))
		second := w.mirror()
		kube.SetReady(&second.Status.Status, 1, metav1.ConditionTrue, "Live", "")
		w.must(w.api.Status().Update(w.Context(), second))
		informer.Update(first, second)
		w.until("1h1m")
		w.wantStatus("Failed", 1, 0)

		w.answer(nil)
		w.until("2h")
		if run := w.wantStatus("Succeeded", 1, 0); run.Message != "" || len(w.status().Conditions) != 1 {
			w.Errorf("status %+v, want the condition kept and the old message gone", w.status())
		}
	})
}
