package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/test/support/poll"
)

func TestSigningOutEndsTheSessionAndItsStreams(t *testing.T) {
	repo := newRepo(t)
	writeApp(repo, "binary", "one", "hello")
	up := serve(t, repo)
	signIn := func(token string) string {
		var session api.Token
		link := up.Do(http.MethodPost, up.AdminURL+"/api/link", "", "Authorization", "Bearer "+token)
		must(t)(nil, json.Unmarshal([]byte(up.Do(http.MethodPost, up.AdminURL+"/api/dashboard/session", link.Body).Body), &session))
		return "Bearer " + session.Token
	}
	want := func(status int, method, path, session string) {
		t.Helper()
		if answer := up.Do(method, up.AdminURL+path, "", "Authorization", session); answer.Status != status {
			t.Errorf("%s %s: %d %s, want %d", method, path, answer.Status, answer.Body, status)
		}
	}
	open := func(path, session string) io.Reader {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, up.AdminURL+path, nil)
		must(t)(nil, err)
		req.Header.Set("Authorization", session)
		resp, err := http.DefaultClient.Do(req) //nolint:bodyclose // It ends with the test.
		if err != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("%s: %v, %v", path, resp, err)
		}
		return resp.Body
	}
	var own api.Token
	must(t)(nil, json.Unmarshal([]byte(up.Do(http.MethodPost, up.AdminURL+"/api/token", "", "Authorization", "Bearer "+up.Token()).Body), &own))
	ended, staying := []string{signIn(up.Token()), signIn(own.Token)}, []string{signIn(up.Token()), signIn(own.Token)}

	for _, session := range ended {
		var closed atomic.Int32
		for _, path := range []string{"/api/dashboard/overview", "/api/logs/hello?follow"} {
			stream := open(path, session)
			go func() {
				_, _ = io.Copy(io.Discard, stream)
				closed.Add(1)
			}()
		}
		want(http.StatusNoContent, http.MethodDelete, "/api/dashboard/session", session)
		poll.Until(t, "both streams end", func() bool { return closed.Load() == 2 })
	}
	check := func() {
		for i := range ended {
			want(http.StatusUnauthorized, http.MethodGet, "/api/dashboard/viewer", ended[i])
			want(http.StatusOK, http.MethodGet, "/api/dashboard/viewer", staying[i])
		}
	}
	check()
	up.Kill()
	up.Start().AwaitReady()
	check()
}
