package bench

import (
	"net/http"
	"testing"
	"time"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

// BenchmarkRestart times what a caller waits for under systemd: from exec to the first answer of a Node function.
func BenchmarkRestart(b *testing.B) {
	harness.NotOnCluster(b)
	few, many := firstAnswers(b, 1), firstAnswers(b, 1000)
	report(median(many) < time.Second, "under 1 s",
		"from exec to the first answer, among 1000 functions: %s, and %s at worst; %.2f of the %s with one function",
		ms(median(many)), ms(percentile(many, 100)), float64(median(many))/float64(median(few)), ms(median(few)))
}

func firstAnswers(b *testing.B, functions int) (times []time.Duration) {
	repo := gitserver.New(b)
	writeFunctions(repo, functions, []string{"node"})
	up := deployUntried(b, repo, repo.Bare)
	url := "http://" + up.HoldSockets(2)[0] + "/f0"
	for range 7 {
		awaitQuiet(b, up)
		up.Stop()
		answered := make(chan time.Time)
		go func() {
			if answer, err := harness.Send(http.MethodGet, url, "", "Connection", "close"); answer.Body != "0" {
				b.Errorf("got %d %s, %v", answer.Status, answer.Body, err)
			}
			answered <- time.Now()
		}()
		began := time.Now()
		up.Start()
		times = append(times, (<-answered).Sub(began))
	}
	up.Stop()
	return times
}
