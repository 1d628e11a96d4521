package schedule_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/specs/schedule"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestTicks(t *testing.T) {
	for name, tc := range map[string]struct{ cron, zone, after, want string }{
		"the default zone is UTC": {"0 9 * * *", "", "2027-01-01T12:00:00+05:00",
			"2027-01-01T09:00:00Z 2027-01-02T09:00:00Z"},
		"six fields start with seconds": {"*/20 * * * * *", "", "2027-01-01T00:00:19.9Z",
			"2027-01-01T00:00:20Z 2027-01-01T00:00:40Z"},
		"a descriptor follows the zone": {"@daily", "Asia/Kolkata", "2027-01-01T00:00:00Z",
			"2027-01-02T00:00:00+05:30"},
		"a prefix names the zone": {"CRON_TZ=Asia/Tokyo\t0 9 * * *", "", "2027-01-01T01:00:00Z",
			"2027-01-02T09:00:00+09:00"},
		"weekday 7 is Sunday": {"0 0 * * 7", "", "2027-01-01T00:00:00Z",
			"2027-01-03T00:00:00Z 2027-01-10T00:00:00Z"},
		"a range can end at 7": {"0 0 * * 6-7", "", "2027-01-01T00:00:00Z",
			"2027-01-02T00:00:00Z 2027-01-03T00:00:00Z 2027-01-09T00:00:00Z"},
		"a range can end at SUN": {"0 0 * * MON-SUN", "", "2027-01-01T00:00:00Z",
			"2027-01-02T00:00:00Z 2027-01-03T00:00:00Z 2027-01-04T00:00:00Z"},
		"day and weekday mean either": {"0 0 5 * MON", "", "2027-01-01T00:00:00Z",
			"2027-01-04T00:00:00Z 2027-01-05T00:00:00Z 2027-01-11T00:00:00Z"},
		"a leap day comes": {"0 0 29 2 *", "Europe/Berlin", "2028-03-01T00:00:00Z",
			"2032-02-29T00:00:00+01:00"},
		"a leap year ends": {"0 12 * * *", "Europe/Berlin", "2040-12-30T12:00:00Z",
			"2040-12-31T12:00:00+01:00 2041-01-01T12:00:00+01:00"},

		"a skipped time runs right after the gap": {"15 2 * * *", "Europe/Berlin",
			"2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-29T02:15:00+02:00"},
		"a skipped time is found a second before": {"15 2 * * *", "Europe/Berlin",
			"2027-03-28T01:59:59+01:00", "2027-03-28T03:00:00+02:00"},
		"several skipped times run as one": {"0,30 2,3 * * *", "Europe/Berlin",
			"2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-28T03:30:00+02:00"},
		"a repeated time runs the first time": {"15 2 * * *", "Europe/Berlin",
			"2027-10-30T12:00:00Z", "2027-10-31T02:15:00+02:00 2027-11-01T02:15:00+01:00"},
		"a start in the repeated hour adds no run": {"15 2 * * *", "Europe/Berlin",
			"2027-10-31T02:05:00+01:00", "2027-11-01T02:15:00+01:00"},
		"New York in spring": {"30 2 * * *", "America/New_York",
			"2027-03-13T12:00:00Z", "2027-03-14T03:00:00-04:00 2027-03-15T02:30:00-04:00"},
		"New York in autumn": {"30 1 * * *", "America/New_York",
			"2027-11-06T12:00:00Z", "2027-11-07T01:30:00-04:00 2027-11-08T01:30:00-05:00"},
		"hourly keeps its rhythm in spring": {"15 * * * *", "Europe/Berlin",
			"2027-03-28T00:00:00Z", "2027-03-28T00:15:00Z 2027-03-28T01:15:00Z 2027-03-28T02:15:00Z"},
		"hourly keeps its rhythm in autumn": {"15 * * * *", "Europe/Berlin",
			"2027-10-31T00:00:00Z", "2027-10-31T00:15:00Z 2027-10-31T01:15:00Z 2027-10-31T02:15:00Z"},
		"every minute keeps its rhythm in autumn": {"* * * * *", "Europe/Berlin",
			"2027-10-31T00:58:00Z", "2027-10-31T00:59:00Z 2027-10-31T01:00:00Z 2027-10-31T01:01:00Z"},

		"@every counts from the anchor": {"@every 90m", "", "2027-01-01T02:00:00Z",
			"2027-01-01T03:00:07Z 2027-01-01T04:30:07Z"},
		"@every does not tick at the anchor": {"@every 10s", "", "2026-01-01T00:00:00Z", "2027-01-01T00:00:17Z"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := schedule.Parse(tc.cron, tc.zone)
			if err != nil {
				t.Fatal(err)
			}
			var got, want []time.Time
			tick := at(t, tc.after)
			for text := range strings.FieldsSeq(tc.want) {
				tick = s.Next(tick, at(t, "2027-01-01T00:00:07.5Z"))
				got, want = append(got, tick), append(want, at(t, text))
			}
			if d := cmp.Diff(want, got); d != "" {
				t.Errorf("ticks (-want +got):\n%s", d)
			}
		})
	}
}

func TestDailyRunsOnceOnEveryDay(t *testing.T) {
	// These change their clocks at midnight, by half an hour, by two hours, or backwards.
	for _, name := range []string{
		"America/Santiago", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll", "Europe/Dublin",
	} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, cron := range []string{"0 0 * * *", "30 1 * * *", "15 2 * * *", "30 23 * * *"} {
			s, err := schedule.Parse(cron, name)
			if err != nil {
				t.Fatal(err)
			}
			tick := time.Date(2026, 12, 31, 23, 59, 59, 0, zone)
			for day := range 800 {
				tick = s.Next(tick, time.Time{})
				want := time.Date(2027, 1, 1+day, 12, 0, 0, 0, zone).Format(time.DateOnly)
				if got := tick.In(zone); got.Format(time.DateOnly) != want {
					t.Fatalf("%s in %s ticks at %s, want a tick on %s", cron, name, got, want)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, tc := range map[string]struct{ cron, zone, field, says string }{
		"empty":                   {" ", "", "cron", "empty"},
		"only a CRON_TZ prefix":   {"CRON_TZ=UTC", "", "cron", "empty"},
		"only a TZ prefix":        {"TZ=UTC", "", "cron", "empty"},
		"two prefixes":            {"TZ=UTC TZ=UTC", "", "cron", "five fields"},
		"two zones":               {"TZ=UTC @daily", "Europe/Berlin", "cron", "both"},
		"unknown zone in prefix":  {"TZ=Mars @daily", "", "cron", "unknown time zone"},
		"an offset is not a zone": {"@daily", "GMT+5:30", "timeZone", "Asia/Kolkata"},
		"the host's zone":         {"@daily", "Local", "timeZone", "unknown time zone"},
		"too few fields":          {"* * * *", "", "cron", "five fields"},
		"last day of the month":   {"0 0 L * *", "", "cron", "from L;"},
		"out of range":            {"0 24 * * *", "", "cron", "maximum (23)"},
		"unknown descriptor":      {"@reboot", "", "cron", "@reboot"},
		"a step beyond its field": {"*/90 * * * *", "", "cron", "@every 90m"},
		"30 February":             {"0 0 30 2 *", "", "cron", "never fires"},
		"an empty field":          {", * * * * *", "", "cron", "never fires"},
		"days in @every":          {"@every 1d", "", "cron", "24h"},
		"a zero period":           {"@every 0s", "", "cron", "@every 1s"},
		"a negative period":       {"@every -5m", "", "cron", "@every 1s"},
		"a fraction of a second":  {"@every 1500ms", "", "cron", "whole seconds"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := schedule.Parse(tc.cron, tc.zone)
			got, ok := errors.AsType[*schedule.Error](err)
			if !ok || got.Field != tc.field || !strings.Contains(got.Message, tc.says) ||
				!strings.Contains(got.Message, "; ") {
				t.Errorf("got %v, want a cause and a fix for %s that say %q", err, tc.field, tc.says)
			}
		})
	}
}
