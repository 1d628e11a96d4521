package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// Serve answers authenticated requests until ctx ends, which also cancels them.
func (e Endpoint) Serve(ctx context.Context, handler http.Handler) error {
	return Serve(ctx, e.Listener, e.Authenticate(handler))
}

// ServeGracefully is Serve, but gives the requests that are open when ctx ends some time to finish.
func (e Endpoint) ServeGracefully(ctx context.Context, handler http.Handler, grace time.Duration) error {
	server := &http.Server{Handler: e.Authenticate(handler), ReadHeaderTimeout: 30 * time.Second}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(e.Listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_ = server.Shutdown(finishing) // What is still open then is cut.
	return nil
}

// Serve answers requests until ctx ends, which also cancels them.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 30 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Handle adapts a function to a handler that reads and writes JSON. A request
// with no body gives the zero In.
func Handle[In, Out any](f func(r *http.Request, in In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMessage)).Decode(&in)
		if err != nil && !errors.Is(err, io.EOF) {
			Fail(w, Errorf(http.StatusBadRequest, "read request: %v", err))
			return
		}
		// The server notices a caller that leaves only once the body is read to its end.
		_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, maxMessage))
		out, err := f(r, in)
		if err != nil {
			Fail(w, err)
			return
		}
		WriteJSON(w, http.StatusOK, out)
	}
}

// None is the In or Out of a call that has none.
type None struct{}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the caller has left.
}

// Endpoint is where a part listens, and who may call it.
type Endpoint struct {
	Listener net.Listener
	// Token is the part's own key, and allows every call. Other parts get only a CallerToken.
	Token string
	Calls Calls
	// Pods is nil for a part that no pod calls.
	Pods   *PodTokens
	Shared SharedKey
}
