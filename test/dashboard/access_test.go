package dashboard

import (
	"net/http"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/browser"
	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

// testAccess needs a site whose latest commit was rejected.
func testAccess(t *testing.T, s site) {
	want := func(status int, route, token string, headers ...string) harness.Answer {
		t.Helper()
		method, path, _ := strings.Cut(route, " ")
		answer := s.Do(method, s.AdminURL+path, "", append(headers, "Authorization", "Bearer "+token)...)
		if answer.Status != status {
			t.Errorf("%s: %d %.200s, want %d", route, answer.Status, answer.Body, status)
		}
		return answer
	}
	admin := s.Token()
	if strings.Contains(s.Log(), admin) {
		t.Error("the log has the admin token")
	}
	want(http.StatusUnauthorized, "GET /", "")
	want(http.StatusUnauthorized, "GET /assets/guess/main.js", "")
	want(http.StatusUnauthorized, "GET /api/dashboard/overview", "")
	if policy := want(http.StatusOK, "GET /", admin).Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page's policy is %q", policy)
	}
	// That is what a browser says of a request from a function's page.
	want(http.StatusForbidden, "POST /api/suspend", admin, "Sec-Fetch-Site", "same-site")

	other := gitserver.New(t)
	other.Write("app.yaml", harness.Environment("binary", "poolSize: 0")+harness.Function("vault", "binary", "vault.sh"))
	other.Write("vault.sh", "true")
	other.CommitAndPush("Private")
	s.Kubectl("", "create", "namespace", "bank")
	s.Kubectl(harness.Object("Repository", "main", "url: "+other.Bare), "apply", "--namespace=bank", "--filename=-").Want(t, 0)

	// A link is good once, and its session only for the dashboard.
	first := s.open(t, s.printedLink())
	first.See("select.repository", "default/main (Rejected)")
	first.See(".verdict", "is live", "Private")
	session := first.Eval(`localStorage.getItem("gitfn-session")`)
	want(http.StatusOK, "GET /api/dashboard/functions/bank/vault", session)
	for _, route := range []string{"GET /api/secrets", "POST /api/token", "POST /api/link", "GET /v2/functions", "GET /api/invoke/bank/vault/"} {
		want(http.StatusForbidden, route, session)
	}
	second := s.open(t, s.AdminURL+"/")
	second.Eval(`localStorage.setItem("gitfn-session", "` + session + `")`)
	second.Open(s.AdminURL + "/?second#/commits")
	second.See("main", "Private")
	first.Click("button", "Sign out")
	first.See("#signin")
	second.See("#signin", "The session has ended")
	want(http.StatusUnauthorized, "GET /api/dashboard/overview", session)
	page := s.open(t, s.printedLink())
	page.See("#signin", "This link has been used")

	// A Repository's token shows that Repository alone, and changes nothing.
	token := strings.TrimSpace(s.Run("token", "--repo", "default/main").Want(t, 0))
	page.Click("#token")
	page.Type(token)
	page.Press("Enter")
	page.See("body", "Read-only", "was rejected", "widewide")
	page.Await(`!document.body.textContent.includes("bank") && !` + browser.Find("main .button"))
	session = page.Eval(`localStorage.getItem("gitfn-session")`)
	want(http.StatusNotFound, "GET /api/dashboard/functions/bank/vault", session)
	for _, route := range []string{"GET /api/dashboard/catalog?repo=bank/main", "POST /api/rollback", "POST /api/dashboard/functions/default/f000", "POST /api/link"} {
		want(http.StatusForbidden, route, session)
	}
	want(http.StatusUnauthorized, "POST /api/rollback", strings.Replace(session, "_default_main_", "___", 1))
	s.Run("token", "--repo", "default/main", "--revoke").Want(t, 0)
	page.See("#signin", "The session has ended")

	// Behind a proxy that adds the token, nobody signs in.
	page.Eval("localStorage.clear()")
	page.SendHeader("Authorization", "Bearer "+admin)
	page.Open(s.AdminURL + "/?again")
	page.See(".verdict")
}
