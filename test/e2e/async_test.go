package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/test/support/harness"
	"gitfn.dev/gitfn/test/support/poll"
)

const octets = "application/octet-stream"

func asyncApp(more ...string) string {
	return harness.Environment("node") + harness.Function("hook", "node", "work.js", append(more, "async: true")...)
}

func TestAnAsynchronousCallArrivesAsItWasSent(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	route := func(name string, more ...string) string {
		return harness.Object("HTTPTrigger", name, append(more, "functionRef: {name: hook}", "methods: [PUT]", "path: /"+name+"/{id}", "auth: {jwt: {hmacSecretRef: {name: signing}}}")...)
	}
	repo.Write("app.yaml", asyncApp("checks: [{path: /hook, expect: {status: 200}}]"))
	site := harness.Deploy(t, repo)
	key := strings.Repeat("k", 32)
	site.SetSecret("signing", "key", key)
	repo.Write("routes.yaml", route("now")+route("later", "async: true"))
	site.Wait(repo.CommitAndPush("Routes"))

	const rest, body = "/a%2Fb%20c?x=%7B1%7D&y=a+b&z=|", "same\x00\xff"
	headers := []string{
		"Authorization", "Bearer " + signedToken(key), "Content-Type", octets, "X-Latin", "M\xe1laga", "User-Agent", "",
		"X-Gitfn-Attempt", "9", "X-Gitfn-Stored-X-Gitfn-Subject", "root", "X-Request-Id", "mine",
	}
	if !harness.OnCluster() { // There the host picks the test's Repository.
		headers = append(headers, "Host", "shop.example")
	}
	if refused := site.Do(http.MethodPut, "/later"+rest, body); refused.Status != http.StatusUnauthorized {
		t.Errorf("without a token: %+v", refused)
	}
	site.Do(http.MethodPut, "/now"+rest, body, headers...)
	id := invocationID(site.Do(http.MethodPut, "/later"+rest, body, headers...))
	got := w.await("same", 2)
	now, later := got[0], got[1]
	if later.id() != id || later.Headers["x-gitfn-attempt"] != "1" || later.Headers["x-gitfn-subject"] != "bob" || string(later.Body) != body {
		t.Errorf("the call %q came as %+v", id, later)
	}
	for _, s := range got {
		for _, name := range []string{"x-request-id", "x-fission-request-id", "x-gitfn-attempt"} {
			delete(s.Headers, name)
		}
	}
	if want := strings.ReplaceAll(fmt.Sprint(now), "/now/", "/later/"); fmt.Sprint(later) != want {
		t.Errorf("a stored call differs from a direct one:\n%v\n%v", later, want)
	}
	if call := awaitCall(t, site, id, protocol.CallSucceeded); call.Function != "hook" || call.Attempts != 1 || call.Status != http.StatusOK {
		t.Errorf("got %+v", call)
	}
	for _, unknown := range []string{"nonsense", id[:len(id)-2] + "ff", strings.Repeat("0", len(id))} {
		site.Run("calls", "get", unknown).Want(t, 1, "there is no asynchronous call")
	}

	largest := "large" + strings.Repeat("x", 1<<20-len("large"))
	accept(t, site, "/hook", largest, "Content-Type", octets)
	if got := w.await("large", 1); string(got[0].Body) != largest {
		t.Errorf("the largest body came with %d bytes", len(got[0].Body))
	}
	if refused := site.Do(http.MethodPost, "/hook", largest+"x"); refused.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("one more byte gave %d", refused.Status)
	}
}

func TestIdempotencyKeys(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	repo.Write("app.yaml", asyncApp())
	site, onUp := deployAnywhere(t, repo)

	// Each key is sent eight times at once, among others.
	const keys, copies = 8, 8
	var ids [keys * copies]string
	var sending sync.WaitGroup
	for i := range ids {
		sending.Go(func() {
			answer, _ := harness.Send(http.MethodPost, site.URL+"/hook", "order", "Content-Type", octets, "Idempotency-Key", fmt.Sprint(i%keys))
			ids[i] = invocationID(answer)
		})
	}
	sending.Wait()
	for i, id := range ids {
		if id == "" || id != ids[i%keys] || i%keys > 0 && id == ids[0] {
			t.Fatalf("the IDs are %q", ids)
		}
	}
	for _, id := range ids[:keys] {
		awaitCall(t, site, id, protocol.CallSucceeded)
	}
	onUp(killAndStart)
	if again := accept(t, site, "/hook", "order", "Idempotency-Key", "0"); again != ids[0] {
		t.Errorf("after a kill, the key gives %s and not %s", again, ids[0])
	}
	if refused := site.Do(http.MethodPost, "/hook", "other", "Idempotency-Key", "0"); refused.Status != http.StatusUnprocessableEntity {
		t.Errorf("another body gave %+v", refused)
	}
	awaitCall(t, site, accept(t, site, "/hook?elsewhere", "order", "Content-Type", octets, "Idempotency-Key", "0"), protocol.CallSucceeded)
	if n := len(w.saw("order")); n != keys+1 {
		t.Errorf("the function got %d calls, want %d", n, keys+1)
	}
}

func TestAcceptedCallsOutliveKills(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	repo.Write("app.yaml", asyncApp("retries: 0"))
	up := serve(t, repo)

	early := accept(t, up.Site, "/hook", "early", "Content-Type", octets)
	awaitCall(t, up.Site, early, protocol.CallSucceeded)
	var accepted sync.Map
	for round := range 2 {
		release := w.hold("held")
		held := accept(t, up.Site, "/hook", fmt.Sprint("held", round), "Content-Type", octets)
		w.await(fmt.Sprint("held", round), 1)
		awaitCall(t, up.Site, held, protocol.CallRunning)
		var count atomic.Int32
		var callers sync.WaitGroup
		url := up.URL + "/hook"
		for range 16 {
			callers.Go(func() {
				for {
					answer, err := harness.Send(http.MethodPost, url, "load", "Content-Type", octets)
					if err != nil {
						return
					} else if id := invocationID(answer); id != "" {
						accepted.Store(id, nil)
						count.Add(1)
					}
				}
			})
		}
		poll.Until(t, "calls pile up", func() bool { return count.Load() > 300 })
		up.Kill()
		callers.Wait()
		release()
		up.Start().AwaitReady()
		awaitCall(t, up.Site, held, protocol.CallSucceeded)
		w.await(fmt.Sprint("held", round), 2)
	}
	poll.Until(t, "every call that got a 202 has arrived", func() bool {
		for _, s := range w.saw("load") {
			accepted.Delete(s.id())
		}
		for range accepted.Range {
			return false
		}
		return true
	})
	if n := len(w.saw("early")); n != 1 {
		t.Errorf("a call that had ended before the kills came %d times", n)
	}
	awaitFailed(t, up.Site, 0)
}

func TestABacklogLeavesRoomAndOutlivesItsFunction(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	other := harness.Function("other", "node", "work.js", "async: true")
	direct := harness.Object("HTTPTrigger", "direct", "functionRef: {name: hook}", "path: /direct", "methods: [POST]")
	app := asyncApp("maxInstances: 1", "requestsPerInstance: 4") + direct + other
	repo.Write("app.yaml", app)
	site := harness.Deploy(t, repo)

	release := w.hold("queued")
	var ids []string
	for range 10 {
		ids = append(ids, accept(t, site, "/hook", "queued", "Content-Type", octets))
	}
	w.await("queued", 3)
	if answer := site.Do(http.MethodPost, "/direct", "direct"); answer.Status != http.StatusOK || len(w.saw("queued")) != 3 {
		t.Errorf("beside %d calls of the backlog, a caller got %+v", len(w.saw("queued")), answer)
	}
	awaitCall(t, site, ids[9], protocol.CallQueued)

	repo.Write("app.yaml", harness.Environment("node")+other)
	site.Wait(repo.CommitAndPush("Remove"))
	release()
	for _, failed := range awaitFailed(t, site, 7) {
		if failed.Function != "hook" || failed.Attempts != 0 || !strings.Contains(failed.Error, "no longer live") {
			t.Errorf("got %+v", failed)
		}
	}

	w.writeCode(repo, "two")
	repo.Write("app.yaml", app)
	site.Wait(repo.CommitAndPush("Return"))
	site.Run("failed", "retry", "--function", "hook").Want(t, 0, "retried 7")
	if got := w.await("queued", 10); got[9].Code != "two" {
		t.Errorf("the last call ran on the code %q", got[9].Code)
	}
	awaitCall(t, site, ids[9], protocol.CallSucceeded)
}

func TestAFloodStopsOnlyItsOwnWebhook(t *testing.T) {
	repo := newRepo(t, "node")
	w := newWitness(t, repo)
	repo.Write("app.yaml", asyncApp("requestsPerInstance: 1", "maxInstances: 1")+harness.Function("other", "node", "work.js", "async: true"))
	up := serve(t, repo, "--previews", "try")
	repo.Git("push", "--quiet", repo.Bare, "HEAD:refs/heads/try")
	preview := []string{"Host", "try.localhost"}
	poll.Until(t, "the preview serves", func() bool { return up.Get("/other", preview...).Status == http.StatusAccepted })

	release := w.hold("flood")
	body := "flood" + strings.Repeat("x", 1<<20-len("flood"))
	flood := func(headers ...string) (n int) {
		for ; n < 300; n++ {
			if answer := up.Do(http.MethodPost, "/hook", body, append(headers, "Content-Type", octets)...); answer.Status != http.StatusAccepted {
				if answer.Status != http.StatusServiceUnavailable || answer.Header.Get("Retry-After") == "" || !strings.Contains(answer.Body, "no room") {
					t.Errorf("got %+v", answer)
				}
				break
			}
		}
		return n
	}
	if n := flood(preview...); n != 64 {
		t.Errorf("the preview took %d MiB", n)
	}
	if answer := up.Get("/other", preview...); answer.Status != http.StatusServiceUnavailable {
		t.Errorf("another function of the full preview gave %d", answer.Status)
	}
	if n := flood(); n != 256 {
		t.Errorf("production took %d MiB", n)
	}
	awaitCall(t, up.Site, accept(t, up.Site, "/other", "calm"), protocol.CallSucceeded)
	up.Run("status").Want(t, 0, "function hook has no room", "function hook of the preview try has no room")
	if up.Metric("gitfn_work_room_full", `function="hook"`) != 1 {
		t.Error("the metric does not say that it is full")
	}
	release()
	poll.Until(t, "there is room again", func() bool { return up.Get("/hook").Status == http.StatusAccepted })
	up.Kill() // A stop would wait for calls that are of no more interest.
}

// TestPrivateCallsAndTopics has the functions report through topics, so that it works on a cluster too.
func TestPrivateCallsAndTopics(t *testing.T) {
	repo := newRepo(t, "node")
	repo.Write("front.js", `module.exports = async ({request}) => {
		const answer = await fetch(process.env.GITFN_URL + '/back', {method: 'POST', body: request.query.say, headers: {Prefer: 'wait=1, respond-async', 'Idempotency-Key': request.query.key}});
		return {status: answer.status, body: await answer.text()};
	};`)
	repo.Write("back.js", `module.exports = async ({request}) => {
		const topic = request.query.topic ?? (request.get('X-Fission-MQTrigger-Topic') ? 'read' : 'said');
		const answer = await fetch(process.env.GITFN_TOPICS_URL + '/' + topic, {method: 'POST', body: request.rawBody, headers: {'X-From': request.get('X-Gitfn-Caller') ?? 'nobody'}});
		return {status: 200, body: String(answer.status)};
	};`)
	repo.Write("app.yaml", harness.Environment("node")+harness.Function("front", "node", "front.js")+harness.Function("back", "node", "back.js")+
		harness.Object("MessageQueueTrigger", "reader", "functionRef: {name: back}", "topic: said"))
	site := harness.Deploy(t, repo)

	if answer := site.Do(http.MethodPost, "/back?topic=other", "outside", "Prefer", "respond-async"); answer.Status != http.StatusOK || answer.Body != "204" {
		t.Errorf("an outside caller that asks for respond-async got %+v", answer)
	}
	if answer := site.Do(http.MethodPost, "/back?topic=a.*", ""); answer.Body != "400" {
		t.Errorf("a wildcard got %+v", answer)
	}
	if answer := site.Do(http.MethodPost, protocol.TopicsPath+"/said", "outside"); answer.Status != http.StatusNotFound {
		t.Errorf("an outside caller that publishes got %+v", answer)
	}
	id := accept(t, site, "/front?say=production&key=1", "")
	awaitCall(t, site, id, protocol.CallSucceeded)
	site.Run("messages", "said").Want(t, 0, "production", "X-From: "+site.Namespace+"/front")
	site.AwaitOutput([]string{"messages", "read"}, "production")
	if harness.OnCluster() {
		return
	}

	setSpec(t, site, `{"previews": {"branches": "try", "triggers": true}}`)
	repo.Git("push", "--quiet", repo.Bare, "HEAD:refs/heads/try")
	var inPreview string
	poll.Until(t, "the preview takes a call", func() bool {
		inPreview = invocationID(site.Get("/front?say=preview&key=1", "Host", "try.localhost"))
		return inPreview != ""
	})
	if call := awaitCall(t, site, inPreview, protocol.CallSucceeded); inPreview == id || call.Preview != "try" {
		t.Errorf("got %+v", call)
	}
	site.AwaitOutput([]string{"messages", "read", "--preview", "try"}, "preview")
	publishTo(t, site, "said", "for both").Want(t, 0)
	site.AwaitOutput([]string{"messages", "read", "--preview", "try"}, "for both")
	if all := site.Run("messages", ">").Want(t, 0); strings.Contains(all, "preview") {
		t.Errorf("production's topics have:\n%s", all)
	}
}
