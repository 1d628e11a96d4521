package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// report is what the image was given.
type report struct {
	// Loads holds each load call, the refused ones too.
	Loads []load `json:"loads"`
	// Files holds the start of each file in the three volumes, by its path in a pod.
	Files  map[string]string `json:"files"`
	Env    []string          `json:"env"`
	URI    string            `json:"uri"`
	Header http.Header       `json:"header"`
}

type load struct {
	Path        string `json:"path"`
	ContentType string `json:"contentType"`
	Body        string `json:"body"`
}

type environment struct {
	root string

	mu     sync.Mutex
	loads  []load
	script string
}

func (e *environment) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/specialize", e.specialize)
	mux.HandleFunc("/v2/specialize", e.specialize)
	mux.HandleFunc("/", e.call)
	return mux
}

func (e *environment) specialize(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loads = append(e.loads, load{r.URL.Path, r.Header.Get("Content-Type"), string(body)})
	if e.script != "" {
		http.Error(w, "Not a generic container", http.StatusBadRequest)
		return
	}
	message := struct{ Filepath, FunctionName string }{Filepath: filepath.Join(e.root, "userfunc", "user")}
	if err == nil && r.URL.Path == "/v2/specialize" {
		message.Filepath = ""
		err = json.Unmarshal(body, &message)
	}
	if err == nil {
		e.script, err = locate(message.Filepath, message.FunctionName)
	}
	if err != nil {
		http.Error(w, "the stand-in cannot load: "+err.Error(), http.StatusBadRequest)
	}
}

func locate(path, entry string) (string, error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		path = filepath.Join(path, entry)
		info, err = os.Stat(path)
	}
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		return "", fmt.Errorf("%s is a folder", path)
	}
	return path, nil
}

func (e *environment) call(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	script, loads := e.script, e.loads
	e.mu.Unlock()
	if script == "" {
		http.Error(w, "Generic container: no requests supported", http.StatusBadRequest)
		return
	}
	if r.Header.Get("X-Standin") == "report" {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report{loads, e.files(), os.Environ(), r.RequestURI, r.Header})
		return
	}
	cmd := exec.Command("/bin/sh", script)
	cmd.Stdin, cmd.Stderr = r.Body, os.Stderr
	// Fission's image leaves $PATH unexpanded, which would hide most shells' tools.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH") + ":/userfunc/deployarchive:/userfunc",
		"REQUEST_METHOD=" + r.Method, "REQUEST_URI=" + r.RequestURI, fmt.Sprint("CONTENT_LENGTH=", r.ContentLength),
	}
	for name, values := range r.Header {
		cmd.Env = append(cmd.Env, "HTTP_"+strings.ToUpper(name)+"="+values[0])
	}
	answer, err := cmd.Output()
	if err != nil {
		http.Error(w, "Function error: "+err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(answer)
}

// files leaves out what cannot be read, and shows a link as "-> TARGET".
func (e *environment) files() map[string]string {
	files, root := map[string]string{}, os.DirFS(e.root)
	for _, volume := range []string{"userfunc", "secrets", "configs"} {
		_ = fs.WalkDir(root, volume, func(path string, _ fs.DirEntry, _ error) error {
			if target, err := fs.ReadLink(root, path); err == nil {
				files["/"+path] = "-> " + target
			} else if content, err := fs.ReadFile(root, path); err == nil {
				files["/"+path] = string(content[:min(len(content), 1<<10)])
			}
			return nil
		})
	}
	return files
}
