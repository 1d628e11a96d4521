package bench

import (
	"fmt"
	"testing"
)

// compareRates loads two URLs in turns, at 64 connections. It returns the median rate of the first,
// and the median of its ratios to the second. One more round comes first, for the compilers.
func compareRates(b *testing.B, own, theirs string, count int, flags ...string) (rate, ratio float64) {
	var rates, ratios []float64
	for range 1 + count {
		first, second := loadFor(b, own, 64, 1, flags...), loadFor(b, theirs, 64, 1, flags...)
		rates, ratios = append(rates, first.rate), append(ratios, first.rate/second.rate)
	}
	return median(rates[1:]), median(ratios[1:])
}

// reportSizes compares an application with its own server behind nginx. The application answers
// one word at the path small, and 20 KiB at large.
func reportSizes(b *testing.B, name, own, theirs, small, large string, goal float64) {
	rate, ratio := compareRates(b, own+small, theirs+small, rounds)
	largeRate, largeRatio := compareRates(b, own+large, theirs+large, rounds/3)
	report(min(ratio, largeRatio) >= goal, fmt.Sprint(goal, " or more"),
		"%s at 64 connections: %.0f a second, %.2f of its rate behind nginx; with 20 KiB, %.0f and %.2f",
		name, rate, ratio, largeRate, largeRatio)
}
