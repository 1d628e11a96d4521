package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

func TestCodesAndSessionsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &kube.Cluster{Client: fake.NewClientBuilder().Build(), Namespace: kube.SystemNamespace}
		handler := Handler(Config{Token: "admin", Cluster: cluster, SignIn: api.SignIn{Code: "first"}, Router: protocol.Router{Client: &wire.Client{}}, Metrics: prometheus.NewRegistry()})
		// want returns the first value of the answer.
		want := func(status int, route, token, code string) string {
			t.Helper()
			method, path, _ := strings.Cut(route, " ")
			req, answer := httptest.NewRequest(method, path, strings.NewReader(`{"code": "`+code+`"}`)), httptest.NewRecorder()
			req.Header.Set("Authorization", "Bearer "+token)
			if handler.ServeHTTP(answer, req); answer.Code != status {
				t.Fatalf("%s: %d %s, want %d", route, answer.Code, answer.Body, status)
			}
			return append(strings.Split(answer.Body.String(), `"`), "", "", "")[3]
		}
		const link, redeem, look = "POST /api/link", "POST /api/dashboard/session", "GET /api/dashboard/viewer"

		want(http.StatusUnauthorized, redeem, "", "")
		session := want(http.StatusOK, redeem, "", "first")
		want(http.StatusUnauthorized, redeem, "", "first")
		files := strings.TrimPrefix(want(http.StatusOK, look, session, ""), ".")
		want(http.StatusOK, "GET "+files+"main.js", "", "")
		want(http.StatusNotFound, "GET "+files+"../dashboard.go", "", "")
		for _, wrong := range []string{sessionPrefix, session + "x", strings.Replace(session, sessionPrefix, sessionPrefix+"9", 1)} {
			want(http.StatusUnauthorized, look, wrong, "")
		}

		var code string
		for range maxCodes {
			code = want(http.StatusOK, link, "admin", "")
		}
		want(http.StatusTooManyRequests, link, "admin", "")
		time.Sleep(codeLife + time.Second)
		want(http.StatusUnauthorized, redeem, "", code)
		want(http.StatusOK, link, "admin", "")

		want(http.StatusOK, look, session, "")
		time.Sleep(sessionLife)
		want(http.StatusUnauthorized, look, session, "")

		// More sign-outs than are kept bring none back.
		var ended []string
		for range maxSignOuts + 5 {
			time.Sleep(time.Second)
			session = want(http.StatusOK, redeem, "", want(http.StatusOK, link, "admin", ""))
			want(http.StatusNoContent, "DELETE "+sessionPath, session, "")
			ended = append(ended, session)
		}
		for _, session := range ended {
			want(http.StatusUnauthorized, look, session, "")
		}
		want(http.StatusOK, look, want(http.StatusOK, redeem, "", want(http.StatusOK, link, "admin", "")), "")
	})
}
