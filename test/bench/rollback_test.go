package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/need"
)

const rollbacks = 15

// BenchmarkRollback measures from the start of `gitfn rollback`, right after a push, to its return
// and to the first answer from the commit before. The baseline is `gitfn status`, which only reads.
func BenchmarkRollback(b *testing.B) {
	harness.NotOnCluster(b)
	need.Tool(b, "node")
	for _, functions := range []int{5, 1000} {
		b.Run(fmt.Sprint(functions), func(b *testing.B) {
			repo := gitserver.New(b)
			write := writeFunctions(repo, functions, []string{"node"})
			write(0, "good")
			commit := repo.CommitAndPush("First")
			// Trying every function once would take a minute, and is not what is measured.
			up := harness.Start(b, repo.Bare, "--trial", "None")
			up.Wait(commit)
			up.WantBody("/f0", "good")
			awaitQuiet(b, up)

			var returns, answers, bares []time.Duration
			for n := range rollbacks {
				bad := fmt.Sprint("bad ", n)
				write(0, bad)
				commit := repo.CommitAndPush(bad)
				up.Run("resume").Want(b, 0)
				up.Wait(commit)
				up.WantBody("/f0", bad)
				// Let the machine go quiet, so that earlier work is not measured.
				time.Sleep(500 * time.Millisecond)

				began := time.Now()
				up.Run("status").Want(b, 0)
				bares = append(bares, time.Since(began))

				answered := make(chan time.Duration, 1)
				began = time.Now()
				go func() {
					for ; time.Since(began) < time.Minute; time.Sleep(2 * time.Millisecond) {
						if answer, _ := harness.Send("GET", up.URL+"/f0", ""); answer.Body == "good" {
							break
						}
					}
					answered <- time.Since(began)
				}()
				up.Run("rollback").Want(b, 0)
				returns = append(returns, time.Since(began))
				answers = append(answers, <-answered)
				up.WantBody("/f0", "good")
			}
			returned, answer := median(returns), median(answers)
			report(max(returned, answer) < 200*time.Millisecond, "under 200 ms",
				"rollback to a warm Release among %d functions: first answer after a median %s, slowest %s; the command returns after %s, slowest %s; `gitfn status` alone takes %s",
				functions, ms(answer), ms(slices.Max(answers)), ms(returned), ms(slices.Max(returns)), ms(median(bares)))
		})
	}
}
