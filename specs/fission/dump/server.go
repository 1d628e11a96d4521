package dump

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"gitfn.dev/gitfn/specs/fission"
)

// Server is a way to one of Fission's services, or to a Kubernetes API server. It is
// only read from.
type Server struct {
	URL string
	// Transport adds any credentials. It can be nil.
	Transport http.RoundTripper
	// Timeout bounds each call, with its body.
	Timeout time.Duration
}

var errNotFound = errors.New("404 Not Found")

func (s *Server) get(ctx context.Context, w io.Writer, path string, limit int64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf(
		"no whole answer within %s; raise --timeout (%w)", s.Timeout, context.DeadlineExceeded))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(s.URL, "/")+path, nil)
	if err != nil {
		return errors.New("the server's address is no URL") // The cause would repeat any password in it.
	}
	// A redirect would take the Transport's credentials along.
	client := http.Client{
		Transport:     s.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err == nil {
		defer resp.Body.Close()
		switch resp.StatusCode {
		case http.StatusOK:
			_, err = copyLimited(w, resp.Body, "the answer", limit)
		case http.StatusNotFound:
			err = errNotFound
		default:
			body, _ := io.ReadAll(io.LimitReader(resp.Body, 400))
			err = fmt.Errorf("status %d: %q", resp.StatusCode, bytes.TrimSpace(body))
		}
	} else if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if err != nil {
		return fmt.Errorf("GET %s: %w", req.URL.Redacted(), err)
	}
	return nil
}

func (s *Server) getJSON(ctx context.Context, path string, into any) error {
	var body bytes.Buffer
	if err := s.get(ctx, &body, path, maxState); err != nil {
		return err
	}
	if err := json.Unmarshal(body.Bytes(), into); err != nil {
		return fmt.Errorf("GET %s: the answer is not Fission's: %w", path, err)
	}
	return nil
}

// Probe says which of the two 2017 APIs a server has.
func (s *Server) Probe(ctx context.Context) (Source, error) {
	const fix = "name the controller of Fission 0.4 or earlier, or use --kubeconfig for a later one"
	var list []json.RawMessage
	if err := s.getJSON(ctx, "/v1/environments", &list); !errors.Is(err, errNotFound) {
		return V01, err
	}
	if err := s.getJSON(ctx, "/v2/environments", &list); errors.Is(err, errNotFound) {
		return "", errors.New("the server has neither /v1/environments nor /v2/environments; " + fix)
	} else if err != nil {
		return "", err
	}
	// Later controllers have /v2 too, with other meanings. Only they report their build at /.
	var home struct{ Build json.RawMessage }
	if s.getJSON(ctx, "/", &home) == nil && home.Build != nil {
		return "", errors.New("this Fission keeps its objects in CRDs; " + fix)
	}
	return TPR, nil
}

// list returns all objects of a kind.
func (s *Server) list(ctx context.Context, source Source, k fission.Kind) (items []json.RawMessage, err error) {
	switch source {
	case V01:
		err = s.getJSON(ctx, "/v1/"+k.Route, &items)
	case TPR:
		err = s.getJSON(ctx, "/v2/"+k.Route, &items)
	default:
		items, err = s.listResource(ctx, k.Resource)
	}
	switch {
	case !errors.Is(err, errNotFound):
		return items, err
	case k.Name == "Environment" || k.Name == "Package" || k.Name == "Function" || k.Name == "HTTPTrigger":
		return nil, fmt.Errorf("%w; check that Fission is installed there", err)
	default:
		return nil, nil // This Fission is older than the kind.
	}
}

func (s *Server) listResource(ctx context.Context, resource string) (items []json.RawMessage, err error) {
	size := 0
	for next := ""; ; {
		var page struct {
			Metadata struct{ Continue string }
			Items    []json.RawMessage
		}
		err := s.getJSON(ctx, "/apis/fission.io/v1/"+resource+"?limit=100&continue="+url.QueryEscape(next), &page)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			size += len(item)
		}
		if size > maxState {
			return nil, tooLarge("the list of "+resource, maxState)
		}
		if items, next = append(items, page.Items...), page.Metadata.Continue; next == "" {
			return items, nil
		}
	}
}
