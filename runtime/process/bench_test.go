package process_test

import (
	"slices"
	"testing"
	"time"

	"gitfn.dev/gitfn/runtime/process"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// BenchmarkColdStart reports the median time of a load and the first request, on a generic
// instance, with no sandbox and with one, in turns.
func BenchmarkColdStart(b *testing.B) {
	for name, f := range map[string]function{
		"node":        file("a.js", `module.exports = async () => ({status: 200, body: "GET /"})`, ""),
		"node-module": file("a.js", `export default async () => ({status: 200, body: "GET /"})`, ""),
		"node-fetch":  file("a.mjs", `export default {fetch: () => new Response("GET /")}`, ""),
		"python":      file("a.py", "def main():\n    return 'GET /'", ""),
		"flask":       probe(b, v1.Python),
		"go":          probe(b, v1.Go),
		"binary":      probe(b, v1.Binary),
	} {
		b.Run(name, func(b *testing.B) {
			support, err := process.DetectSandbox("")
			if err != nil {
				b.Fatal(err)
			}
			machines := []*machine{newMachine(b), newMachineWith(b, &process.Sandbox{Support: support})}
			var times [2][]time.Duration
			for b.Loop() {
				for i, m := range machines {
					r := m.generic(b, f)
					start := time.Now()
					if err := r.Load(b.Context(), r.load); err != nil {
						b.Fatal(err)
					}
					r.expect("200 GET /", "GET /", "")
					times[i] = append(times[i], time.Since(start))
					r.Stop(b.Context())
				}
			}
			median := func(times []time.Duration) float64 {
				return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
			}
			b.ReportMetric(median(times[0]), "ms/cold-start")
			b.ReportMetric(median(times[1])-median(times[0]), "ms/added-by-sandbox")
		})
	}
}
