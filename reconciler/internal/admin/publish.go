package admin

import (
	"io"
	"net/http"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
)

// topics returns whose topics a request means. It leaves a namespace that is not clear
// to the queue, which under `gitfn up` needs none.
func (s server) topics(r *http.Request) (topics protocol.Topics, err error) {
	query := r.URL.Query()
	if topics.Namespace = query.Get("namespace"); topics.Namespace == "" {
		if topics.Namespace, err = s.namespace(r); err != nil && wire.StatusOf(err) != http.StatusBadRequest {
			return topics, err
		}
	}
	if query.Get("preview") == "" {
		return topics, nil
	}
	topics.Channel, _, err = s.preview(r)
	return topics, err
}

func (s server) publish(w http.ResponseWriter, r *http.Request) {
	wire.Handle(func(r *http.Request, message protocol.Message) (wire.None, error) {
		message.Topic = r.PathValue("topic")
		topics, err := s.topics(r)
		if err == nil {
			err = s.Queue.Publish(r.Context(), topics, message)
		}
		return wire.None{}, err
	})(w, r)
}

func (s server) messages(w http.ResponseWriter, r *http.Request) {
	var lines io.ReadCloser
	topics, err := s.topics(r)
	if err == nil {
		lines, err = s.Queue.Read(r.Context(), topics, r.PathValue("topic"))
	}
	if err != nil {
		wire.Fail(w, err)
		return
	}
	defer lines.Close()
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if _, err := io.Copy(w, lines); err != nil {
		panic(http.ErrAbortHandler) // The list must not look complete.
	}
}
