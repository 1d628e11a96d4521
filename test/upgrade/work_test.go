package upgrade

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

// workCode notes what it has taken in its data folder, and shows that for a GET.
// Until it is mended, it fails all work but one body.
const workCode = `cd "$GITFN_DATA_DIR"
[ "$REQUEST_METHOD" = GET ] && exec cat taken
body=$(cat)
echo "got ${#body} bytes" >&2
[ "$body" = easy ] || [ -e mended ] || exit 1
echo "$HTTP_X_REQUEST_ID ${#body}" >> taken
`

func workSpecs() string {
	trigger := func(kind, name string, more ...string) string {
		return harness.Object(kind, name, append(more, "functionRef: {name: work}")...)
	}
	return harness.Function("work", "binary", "work.sh", "data: true") +
		trigger("HTTPTrigger", "once", "path: /once", "methods: [POST]", "async: true", "retries: 0") +
		trigger("HTTPTrigger", "patient", "path: /patient", "methods: [POST]", "async: true", "retries: 100") +
		trigger("MessageQueueTrigger", "jobs", "topic: jobs") +
		trigger("TimeTrigger", "chore", "cron: '@every 876000h'")
}

// workFacts is what a version said of the function work.
type workFacts struct {
	// Succeeded is a call that had an idempotency key. Waiting is one that waits for a retry.
	Succeeded protocol.CallStatus `json:"succeeded"`
	Waiting   string              `json:"waiting"`
	// Failed has a call, a message and a timer's run.
	Failed []protocol.FailedDetail `json:"failed"`
	Log    string                  `json:"log"`
}

// storeWork leaves the function work with work in each state.
func storeWork(t *testing.T, up *harness.Up) *workFacts {
	succeeded := callLater(t, up, "/once", "easy", "Idempotency-Key", "first")
	up.AwaitOutput([]string{"calls", "get", succeeded}, protocol.CallSucceeded)
	// This one is too large for its entry, so the rest of it is stored apart.
	callLater(t, up, "/once?order=7", strings.Repeat("x", 9<<10), "Trace", "7")
	publish(t, up, "jobs", "a hard job")
	up.Run("timer", "run", "chore").Want(t, 1)
	up.AwaitOutput([]string{"failed", "list"}, protocol.RouteKind, protocol.QueueKind, protocol.TimerKind)
	waiting := callLater(t, up, "/patient", "waiting")
	up.AwaitOutput([]string{"calls", "get", waiting}, "status 500")
	up.AwaitOutput([]string{"logs", "work"}, "got 7 bytes")
	return &workFacts{
		Succeeded: callStatus(t, up, succeeded), Waiting: waiting, Failed: failedWork(t, up), Log: up.Run("logs", "work").Want(t, 0),
	}
}

// wantWork checks that all of that is still there, and that each piece can still reach the function, just once.
func wantWork(t *testing.T, up *harness.Up, want *workFacts) {
	up.Run("logs", "work").Want(t, 0, want.Log)
	if d := cmp.Diff(want.Failed, failedWork(t, up)); d != "" {
		t.Errorf("failed work (-want +got):\n%s", d)
	}
	if d := cmp.Diff(want.Succeeded, callStatus(t, up, want.Succeeded.ID)); d != "" {
		t.Errorf("the call that has succeeded (-want +got):\n%s", d)
	}
	if id := callLater(t, up, "/once", "easy", "Idempotency-Key", "first"); id != want.Succeeded.ID {
		t.Errorf("the idempotency key gives the call %s, want %s", id, want.Succeeded.ID)
	}

	check(t, os.WriteFile(filepath.Join(up.Data, "functions", "default", "work", "mended"), nil, 0o600))
	up.Run("failed", "retry", "--all").Want(t, 0, fmt.Sprint("retried ", len(want.Failed)))
	// The first line was in the data folder already.
	lines := []string{want.Succeeded.ID + " 4\n", want.Waiting + " 7\n"}
	for _, failed := range want.Failed {
		lines = append(lines, fmt.Sprintln(failed.ID, len(failed.Body)))
	}
	var taken []string
	poll.Until(t, "the function has taken all its work", func() bool {
		taken = slices.Sorted(strings.Lines(up.Get("/work").Body))
		return len(taken) >= len(lines)
	})
	if d := cmp.Diff(slices.Sorted(slices.Values(lines)), taken); d != "" {
		t.Errorf("the IDs and sizes of what the function took (-want +got):\n%s", d)
	}
}

func callLater(t *testing.T, up *harness.Up, path, body string, headers ...string) (id string) {
	t.Helper()
	answer := up.Do(http.MethodPost, path, body, headers...)
	if answer.Status != http.StatusAccepted {
		t.Fatalf("POST %s: %d %s", path, answer.Status, answer.Body)
	}
	return answer.Header.Get(protocol.RequestIDHeader)
}

func callStatus(t *testing.T, up *harness.Up, id string) protocol.CallStatus {
	return ask[protocol.CallStatus](t, up, "calls", "get", id)
}

func failedWork(t *testing.T, up *harness.Up) (details []protocol.FailedDetail) {
	for _, entry := range ask[api.FailedList](t, up, "failed", "list").Failed {
		details = append(details, ask[protocol.FailedDetail](t, up, "failed", "show", entry.ID))
	}
	return details
}

// ask returns what a command prints as JSON.
func ask[T any](t *testing.T, up *harness.Up, args ...string) (answer T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(up.Run(append(args, "-o", "json")...).Want(t, 0)), &answer))
	return answer
}
