package buildjob_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/buildjob"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/storagetest"
)

func TestAPodTakesOneJobAndKeepsItsTimeLimit(t *testing.T) {
	storage := storagetest.Start(t, t.TempDir())
	reachable := httptest.NewServer(&httputil.ReverseProxy{Transport: storage.Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", "storage"
	}})
	defer reachable.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	url, dir, served := "http://"+listener.Addr().String(), t.TempDir(), make(chan error, 1)
	go func() { served <- buildjob.Serve(t.Context(), listener, dir, podapi.Hash("token")) }()
	job := buildjob.Job{StorageURL: reachable.URL, TimeLimit: 3 * time.Second, Version: &v1.FunctionVersionSpec{
		Runtime: v1.Runtime{Language: v1.Binary}, Build: &v1.Builder{Command: "sleep 600"},
		Code: v1.Code{Checksum: storagetest.Put(t, storage, []byte("code"))},
	}}

	if err := wire.Dial(url, "wrong").Call(t.Context(), http.MethodPost, "/build", job, nil); wire.StatusOf(err) != http.StatusUnauthorized {
		t.Errorf("a wrong token gave %v, want 401", err)
	}
	ended := make(chan error)
	for range 2 {
		go func() {
			_, err := buildjob.Send(t.Context(), wire.Dial(url, "token"), job, io.Discard)
			ended <- err
		}()
	}
	for _, want := range []string{"has had its build", "past its time limit"} {
		if err := <-ended; err == nil || wire.IsRejection(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want a failure with %q", err, want)
		}
	}
	if err := <-served; err != nil {
		t.Error(err)
	}
}
