package schedule

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Images often have no zone files.

	"github.com/robfig/cron/v3"
)

const example = `write minute, hour, day, month and weekday, such as "30 2 * * MON-FRI", or "@daily" or "@every 10s"`

var parser = cron.NewParser(
	cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Error says which field of a TimeTrigger is wrong.
type Error struct {
	// Field is "cron" or "timeZone".
	Field string
	// Message is "cause; fix".
	Message string
}

func (e *Error) Error() string { return e.Field + ": " + e.Message }

func cronError(format string, args ...any) error {
	return &Error{Field: "cron", Message: fmt.Sprintf(format, args...)}
}

// Parse reads a TimeTrigger's cron and timeZone. Its error is an *Error.
func Parse(expression, timeZone string) (*Schedule, error) {
	fields := strings.Fields(expression)
	zoneField := "timeZone"
	// The cron parser panics on some time zone prefixes, so they are refused here.
	if len(fields) > 0 && (strings.HasPrefix(fields[0], "TZ=") || strings.HasPrefix(fields[0], "CRON_TZ=")) {
		if timeZone != "" {
			return nil, cronError("both cron and timeZone name a time zone; remove %q", fields[0])
		}
		_, timeZone, _ = strings.Cut(fields[0], "=")
		fields, zoneField = fields[1:], "cron"
	}
	zone, err := time.LoadLocation(cmp.Or(timeZone, "UTC"))
	if err != nil || timeZone == "Local" {
		return nil, &Error{
			zoneField,
			fmt.Sprintf("unknown time zone %q; use an IANA name such as Europe/Berlin or Asia/Kolkata", timeZone),
		}
	}
	switch {
	case len(fields) == 0:
		return nil, cronError("the schedule is empty; %s", example)
	case fields[0] == "@every":
		return parseEvery(strings.Join(fields[1:], " "))
	default:
		return parseCalendar(fields, zone)
	}
}

func parseEvery(text string) (*Schedule, error) {
	period, err := time.ParseDuration(text)
	if err != nil {
		return nil, cronError(
			"%q is not a duration; use the units s, m and h, such as @every 90m or @every 24h", text)
	}
	if period < time.Second || period%time.Second != 0 {
		return nil, cronError("@every %s is not a positive number of whole seconds; use @every 1s or longer", text)
	}
	return &Schedule{period: period}, nil
}

func parseCalendar(fields []string, zone *time.Location) (*Schedule, error) {
	written := strings.Join(fields, " ")
	if !strings.HasPrefix(written, "@") {
		if len(fields) != 5 && len(fields) != 6 {
			return nil, cronError("%q does not have five fields, or six with seconds first; %s", written, example)
		}
		if err := checkSteps(fields); err != nil {
			return nil, err
		}
		fields[len(fields)-1] = sundayFirst(fields[len(fields)-1])
	}
	parsed, err := parser.Parse(strings.Join(fields, " "))
	calendar, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		cause, _, _ := strings.Cut(fmt.Sprint(err), ": strconv.")
		return nil, cronError("%q is not a schedule: %s; %s", written, cause, example)
	}
	calendar.Location = time.UTC
	// Next would search an empty field, such as a lone comma, second by second for years.
	empty := calendar.Second == 0 || calendar.Minute == 0 || calendar.Hour == 0
	if empty || calendar.Next(time.Unix(0, 0)).IsZero() {
		return nil, cronError("%q never fires; name a time and a date that exist", written)
	}
	return &Schedule{calendar: calendar, zone: zone}, nil
}

// checkSteps refuses a step such as */90 minutes, which would quietly mean hourly.
func checkSteps(fields []string) error {
	units := []struct {
		name string
		size int
	}{{"seconds", 60}, {"minutes", 60}, {"hours", 24}, {"days", 31}, {"months", 12}, {"weekdays", 7}}
	for i, unit := range units[len(units)-len(fields):] {
		for part := range strings.SplitSeq(fields[i], ",") {
			_, text, _ := strings.Cut(part, "/")
			if step, err := strconv.Atoi(text); err == nil && step > unit.size {
				return cronError(
					"the step in %q is longer than its field of %d %s; use a period, such as @every 90m",
					part, unit.size, unit.name)
			}
		}
	}
	return nil
}

var untilSunday = regexp.MustCompile(
	`(?i)^([0-6]|mon|tue|wed|thu|fri|sat)-7$|^([1-6]|mon|tue|wed|thu|fri|sat)-sun$`)

// sundayFirst rewrites weekdays such as 7 and MON-SUN for a parser that knows Sunday only as 0.
func sundayFirst(weekdays string) string {
	parts := strings.Split(weekdays, ",")
	for i, part := range parts {
		if part == "7" {
			parts[i] = "0"
		} else if untilSunday.MatchString(part) {
			first, _, _ := strings.Cut(part, "-")
			parts[i] = first + "-6,0"
		}
	}
	return strings.Join(parts, ",")
}
