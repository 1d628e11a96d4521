package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/harness"
)

func TestWebhookExampleFailsAndRecovers(t *testing.T) {
	const key = "a-key-for-trying"
	repo := newRepo(t, "node")
	repo.CopyFrom(harness.Path("examples", "webhook"))
	first := repo.CommitAndPush("Take webhooks")
	site := harness.Follow(t, repo)
	site.SetSecret("webhook", "SIGNING_KEY", key)
	site.Wait(first)
	send := func(key, event string, want int) (id string) {
		t.Helper()
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(event))
		answer := site.Do(http.MethodPost, "/webhook", event, "X-Signature", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		if answer.Status != want {
			t.Fatalf("%s got %d %s, want %d", event, answer.Status, answer.Body, want)
		}
		var accepted struct{ InvocationID string }
		if want == http.StatusAccepted {
			must(t)(nil, json.Unmarshal([]byte(answer.Body), &accepted))
		}
		return accepted.InvocationID
	}

	// A forged event is not stored, and cannot go around the check.
	const forged = `{"order": 6, "country": "XX"}`
	send("a guess", forged, http.StatusUnauthorized)
	if answer := site.Do(http.MethodPost, "/ship", forged); answer.Status != http.StatusNotFound {
		t.Errorf("/ship gives an outsider %d", answer.Status)
	}

	const good = `{"order": 7, "country": "DE"}`
	shipped := send(key, good, http.StatusAccepted)
	site.AwaitOutput([]string{"calls", "get", shipped}, protocol.CallSucceeded)
	if again := send(key, good, http.StatusAccepted); again != shipped {
		t.Errorf("the same event is both %s and %s", shipped, again)
	}

	stuck := send(key, `{"order": 8, "country": "NO"}`, http.StatusAccepted)
	site.AwaitOutput([]string{"failed", "list"}, stuck, "no carrier delivers to NO")
	code := readFile(filepath.Join(repo.Work, "functions", "ship.js"))
	repo.Write("functions/ship.js", strings.Replace(code, `["US", "USPS"]`, `["US", "USPS"], ["NO", "Posten"]`, 1))
	site.Wait(repo.CommitAndPush("Ship to Norway"))
	site.Run("failed", "retry", "--function", "ship").Want(t, 0, "retried 1")
	site.AwaitOutput([]string{"calls", "get", stuck}, protocol.CallSucceeded)
	site.Run("failed", "list").Want(t, 0, "no failed work")
	site.AwaitOutput([]string{"logs", "ship"}, "order 8 goes by Posten", "order 7 goes by DHL")
	if logs := site.Run("logs", "ship").Want(t, 0); strings.Count(logs, "order 7") != 1 {
		t.Errorf("an order was shipped twice:\n%s", logs)
	}
}
