package specs

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"gitfn.dev/gitfn/specs/route"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const maxChecks = 100

func (c *checker) checks(checks []v1.Check) {
	if len(checks) > maxChecks {
		c.fault("spec.checks", "checks has more than the limit of %d items; remove some", maxChecks)
	}
	for i, check := range checks {
		field := fmt.Sprintf("spec.checks[%d]", i)
		oneOf(c, field+".method", check.Method, methods...)
		if _, ok := checkedPath(check); check.Path != "" && !ok {
			c.fault(field+".path", "%.80q is not a request path; start it with /, and write %% as %%25", check.Path)
		}
		if status := check.Expect.Status; status != 0 && (status < 100 || status > 599) {
			c.fault(field+".expect.status", "status is %d; write one from 100 to 599", status)
		}
		c.headers(field+".headers", check.Headers)
		c.headers(field+".expect.headers", check.Expect.Headers)
	}
}

func (c *checker) headers(field string, headers map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		c.headerName(field+"["+name+"]", name)
		if !httpguts.ValidHeaderFieldValue(headers[name]) {
			c.fault(field+"["+name+"]",
				"the header %s has a line break or a control character; write it on one line", name)
		}
	}
}

// checkedPath returns a check's path as it is sent, without the query.
func checkedPath(check v1.Check) (path string, ok bool) {
	parsed, err := url.ParseRequestURI(check.Path)
	if err != nil || check.Path[0] != '/' {
		return "", false
	}
	return parsed.EscapedPath(), true
}

// linkChecks reports the checks whose request matches no route of the commit, unless
// they expect a 404 or a 405.
func (l *linker) linkChecks() {
	if len(l.Problems) > 0 ||
		!slices.ContainsFunc(l.Functions, func(fn *v1.Function) bool { return len(fn.Spec.Checks) > 0 }) {
		return // With problems, the route may be in a file that could not be read.
	}
	var routes route.Table[bool]
	for _, trigger := range l.HTTPTriggers {
		if parsed, err := route.Parse(trigger.Spec); err == nil {
			routes.Add(parsed.WithoutHost(), true)
		}
	}
	for _, fn := range l.Functions {
		for i, check := range fn.Spec.Checks {
			path, ok := checkedPath(check)
			status := check.Expect.Status
			if !ok || status == http.StatusNotFound || status == http.StatusMethodNotAllowed {
				continue
			}
			o := l.objects[ObjectID{"Function", fn.Namespace, fn.Name}]
			field := fmt.Sprintf("spec.checks[%d]", i)
			method := cmp.Or(check.Method, http.MethodGet)
			if match := routes.Match(method, "", path); len(match.Allow) > 0 {
				l.report(o, field+".method", "no route takes %s at %.80s; use one of %s", method,
					path, strings.Join(match.Allow, ", "))
			} else if !match.Found {
				l.report(o, field+".path",
					"no route of the commit matches %.80s; correct the path, or leave it out to call the function directly",
					path)
			}
		}
	}
}
