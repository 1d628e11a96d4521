package gitserver

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path/filepath"
)

// HTTPOptions says how to serve over HTTP.
type HTTPOptions struct {
	// Username and Password, if either is set, are asked of every request.
	Username, Password string
	// TLS serves https, with a certificate that is in the Server's Credentials.
	TLS bool
}

// HTTP serves the repository with git http-backend.
func (r *Repo) HTTP(options HTTPOptions) *Server {
	r.t.Helper()
	s := newServer(r.t)
	quiet := log.New(io.Discard, "", 0)
	backend := &cgi.Handler{
		Path: r.git, Args: []string{"http-backend"}, Logger: quiet, Stderr: io.Discard,
		Env: append(environment(), "GIT_PROJECT_ROOT="+filepath.Dir(r.Bare), "GIT_HTTP_EXPORT_ALL=1"),
	}
	guarded := options.Username != "" || options.Password != ""
	handler := func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); guarded && (user != options.Username || password != options.Password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "wrong credentials", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, req)
	}
	if guarded {
		s.Credentials["username"], s.Credentials["password"] = []byte(options.Username), []byte(options.Password)
	}

	server := &httptest.Server{Listener: s.listener, Config: &http.Server{Handler: http.HandlerFunc(handler), ErrorLog: quiet}}
	if options.TLS {
		server.StartTLS()
		s.Credentials["ca.crt"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	} else {
		server.Start()
	}
	r.t.Cleanup(func() {
		s.Stop()
		server.Close()
	})
	s.URL = server.URL + "/" + filepath.Base(r.Bare)
	return s
}
