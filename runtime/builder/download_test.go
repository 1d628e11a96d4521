package builder_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/storagetest"
)

// closedServer returns the URL of a server that has stopped.
func closedServer(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(nil)
	server.Close()
	return server.URL + "/"
}

func TestDownloads(t *testing.T) {
	t.Parallel()
	r := newLimitedRig(t, v1.Binary, specs.Limits{ArchiveBytes: 1000})
	source := storagetest.Zip(t, files{"build.sh": "echo built > out"})
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		requests.Add(1)
		status, _ := strconv.Atoi(req.URL.Path[1:])
		switch _, password, _ := req.BasicAuth(); {
		case password != token:
			w.WriteHeader(http.StatusUnauthorized)
		case status != 0:
			w.WriteHeader(status)
		case req.URL.Path == "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(source)
			}
		case req.URL.Path == "/cut":
			w.Header().Set("Content-Length", "900")
			_, _ = w.Write(source)
		case req.URL.Path == "/damaged":
			_, _ = w.Write(source[:50])
		default:
			_, _ = w.Write(source)
		}
	}))
	defer server.Close()
	from := func(address string, sum v1.Checksum) v1.FunctionVersionSpec {
		address = strings.Replace(address, "://", "://user:"+token+"@", 1) + "?signature=" + token
		return v1.FunctionVersionSpec{Namespace: "default", Runtime: v1.Runtime{Language: v1.Binary}, Code: v1.Code{URL: address, Checksum: sum}}
	}
	sum, none := v1.ChecksumOf(source), v1.Checksum{}

	r.wantRejection(from(server.URL+"/fn.zip", v1.ChecksumOf(nil)), "download "+server.URL+"/fn.zip", sum.Sum)
	r.wantRejection(from(server.URL+"/404", none), "404 Not Found")
	r.wantRejection(from(server.URL+"/endless", none), "limit of 1000 bytes")
	r.wantRejection(from(server.URL+"/damaged", none), "zip cannot be read")
	r.wantRejection(from(server.URL+"/%zz", none), "url cannot be read")
	r.wantFailure(from(server.URL+"/503", none), "503")
	r.wantFailure(from(server.URL+"/429", none), "429")
	r.wantFailure(from(server.URL+"/cut", none), "unexpected EOF")
	r.wantFailure(from(closedServer(t), none), "connection refused")
	if n := r.puts.Load(); n != 0 {
		t.Errorf("failed downloads stored %d objects", n)
	}

	if got := r.build(from(server.URL+"/fn.zip", none)).Artifact; got != (v1.Artifact{Code: v1.Code{Checksum: sum}}) {
		t.Errorf("a download gave %+v, want its checksum alone", got)
	}
	before, version := requests.Load(), from(server.URL+"/fn.zip", sum)
	version.Build = &v1.Builder{}
	if got := r.read(r.fetch(r.build(version)).Main, "out"); got != "built" {
		t.Errorf("downloaded source built %q", got)
	}
	if requests.Load() != before {
		t.Error("what is in storage was downloaded again")
	}
	version = from(server.URL+"/404", sum)
	version.Namespace = "other"
	r.wantRejection(version, "404 Not Found")
}
