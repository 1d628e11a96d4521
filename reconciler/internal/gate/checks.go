package gate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/mask"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/proxy"
	"gitfn.dev/gitfn/internal/release"
	"gitfn.dev/gitfn/reconciler/internal/prepare"
	"gitfn.dev/gitfn/reconciler/internal/problem"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// checkedAtOnce counts functions. One function's checks run in their order.
	checkedAtOnce = 4
	// maxCheckedBody is how much of an answer a check sees.
	maxCheckedBody = 1 << 20
	// checkBodyTime bounds the wait for that much. The router bounds the wait for the headers.
	checkBodyTime = 10 * time.Second
)

// runChecks sends the requests in the Functions' checks to the candidate. It rejects the
// commit with the first check that fails of each function.
func (c *Candidate) runChecks(ctx context.Context) error {
	checked := slices.DeleteFunc(slices.Clone(c.Specs.Functions), func(f *v1.Function) bool {
		return len(f.Spec.Checks) == 0
	})
	if len(checked) == 0 {
		return nil
	}
	c.Step("check")
	// The routers serve a Release to the reconciler once the Channel names it.
	if err := c.Channel.SetCandidate(ctx, &c.Release); err != nil {
		return err
	}
	problems := make([]v1.Problem, len(checked))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checkedAtOnce)
	for i, function := range checked {
		group.Go(func() error {
			for n, check := range function.Spec.Checks {
				check.Method = cmp.Or(check.Method, http.MethodGet)
				request := check.Method + " " + cmp.Or(check.Path, "to function "+function.Name)
				fault, err := c.runCheck(ctx, function, check)
				if err != nil {
					return fmt.Errorf("cannot run the check %s: %w", request, err)
				}
				if fault != "" {
					problems[i] = c.Specs.Locate(release.ID(function), specs.Fault{
						Field:   fmt.Sprintf("spec.checks[%d]", n),
						Message: "the check " + request + " " + fault + "; mend the function or the check",
					})
					break
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	passed := func(p v1.Problem) bool { return p.Message == "" }
	return problem.Reject(slices.DeleteFunc(problems, passed)...)
}

// runCheck says what is wrong with the answer. An error is no fault of the commit's.
func (c *Candidate) runCheck(
	ctx context.Context, function *v1.Function, check v1.Check,
) (fault string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	router, path := c.Routers.Any(), protocol.FunctionPath(client.ObjectKeyFromObject(function))+"/"
	if check.Path != "" {
		path = protocol.RoutesPrefix + protocol.EscapePath(check.Path)
	}
	req, err := http.NewRequestWithContext(ctx, check.Method, router.URL+path, strings.NewReader(check.Body))
	if err != nil {
		return "has a path that no URL can have", nil
	}
	for name, value := range check.Headers {
		name = http.CanonicalHeaderKey(name)
		// Specs hold no keys, so a check may say who calls. The router believes the reconciler.
		isIdentity := name == protocol.SubjectHeader || name == protocol.ClaimsHeader
		if name == "Host" {
			req.Host = value
		} else if isIdentity || !proxy.Reserved(name) {
			req.Header.Set(name, value)
		}
	}
	current := c.Channel.Current()
	req.Header.Set(protocol.ChannelHeader, current.Name)
	req.Header.Set(protocol.SequenceHeader, strconv.FormatInt(current.Spec.Sequence, 10))
	req.Header.Set(protocol.ReleaseHeader, c.Release.Name)
	resp, err := router.Transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	limit := time.AfterFunc(checkBodyTime, cancel)
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxCheckedBody))
	limit.Stop()
	status := resp.StatusCode
	isBusy := status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests
	if isBusy && resp.Header.Get(protocol.UndeliveredHeader) != "" {
		return "", fmt.Errorf("status %d: %s", status, bytes.TrimSpace(body))
	} else if err != nil {
		return fmt.Sprintf("got an answer that broke off, or did not end within %s", checkBodyTime), nil
	}
	if mismatch(check.Expect, status, resp.Header, string(body), mask.Secrets{}) == "" {
		return "", nil
	}
	secrets, err := c.secretValues(ctx)
	return mismatch(check.Expect, status, resp.Header, string(body), secrets), err
}

// secretValues returns all that the commit's functions can read of Secrets, to hide it in a
// problem. Functions call each other, so any of them may have had a part in an answer.
func (c *Candidate) secretValues(ctx context.Context) (values mask.Secrets, err error) {
	versions, read := prepare.Versions(ctx, c.Cluster, c.Plan.Jobs), map[client.ObjectKey]bool{}
	for _, name := range c.Plan.Content.AllVersions() {
		spec, err := versions(name)
		if err != nil {
			return values, err
		}
		for _, secret := range spec.SecretNames() {
			for _, source := range spec.SecretSources(secret) {
				read[client.ObjectKey{Namespace: spec.Namespace, Name: source}] = true
			}
		}
	}
	for key := range read {
		data, err := c.Cluster.ReadSecret(ctx, key.Namespace, &v1.SecretReference{Name: key.Name})
		if client.IgnoreNotFound(err) != nil {
			return values, err
		}
		for name, value := range data {
			values.Add(name, string(value))
		}
	}
	return values, nil
}

// mismatch says how an answer differs from what is expected, or returns "".
func mismatch(
	want v1.Expectation, status int, header http.Header, body string, secrets mask.Secrets,
) string {
	body = strings.TrimSpace(body)
	switch {
	case want.Status != 0 && status != int(want.Status):
		return fmt.Sprintf("got status %d, not %d, with %.200q", status, want.Status, secrets.Hide(body))
	case want.Status == 0 && status/100 != 2:
		return fmt.Sprintf("got status %d, with %.200q", status, secrets.Hide(body))
	case want.Body != nil && body != strings.TrimSpace(*want.Body):
		return fmt.Sprintf("got %.200q, not %.200q", secrets.Hide(body), *want.Body)
	case !strings.Contains(body, strings.TrimSpace(want.Contains)):
		return fmt.Sprintf("got %.200q, which lacks %.200q", secrets.Hide(body), want.Contains)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Headers)) {
		if values := header.Values(name); values == nil {
			return fmt.Sprintf("got no header %s", name)
		} else if value := strings.Join(values, ", "); !strings.Contains(value, want.Headers[name]) {
			return fmt.Sprintf("got the header %s: %.200q, which lacks %.200q",
				name, secrets.Hide(value), want.Headers[name])
		}
	}
	return ""
}
