package fission

import (
	"cmp"

	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	asyncMode = "async"
	// defaultAttempts is how often Fission tries an asynchronous call.
	defaultAttempts = 3
)

// convertInvocation makes a route asynchronous if it was. Fission keeps the number of attempts
// on the function, and gitfn on the route. Among weighted functions, the largest counts.
func (c converter) convertInvocation(r *Result, mode string, target v1.FunctionReference) v1.Invocation {
	if mode != asyncMode {
		if mode != "" {
			r.refuse("spec.invocationMode", "unknown invocationMode %q; write async, or remove it", mode)
		}
		return v1.Invocation{}
	}
	attempts := int32(1)
	for _, name := range target.Names() {
		own := int32(0)
		if found := c[key{"Function", r.spec.Meta.Namespace, name}]; found != nil {
			own = found.spec.body.(*functionSpec).Invocation.Retry.MaxAttempts
		}
		attempts = max(attempts, cmp.Or(own, defaultAttempts))
	}
	return v1.Invocation{Async: true, Retries: new(min(attempts, maxAttempts) - 1)}
}

// maxAttempts follows from the most retries that a route can have.
const maxAttempts = 101

// checkInvocation refuses attempts that no route takes over. Without an asynchronous route, such
// a function's callers ask by a header, and would be kept waiting where they expect a 202.
func (c converter) checkInvocation(r *Result, in *functionSpec) {
	const field = "spec.invocation.retry.maxAttempts"
	attempts := in.Invocation.Retry.MaxAttempts
	if attempts < 0 || attempts > maxAttempts {
		r.refuse(field, "maxAttempts is %d; write a number from 1 to %d", attempts, maxAttempts)
	}
	if attempts == 0 {
		return
	}
	for other, found := range c {
		route, isRoute := found.spec.body.(*httpTriggerSpec)
		if isRoute && other.scope == r.spec.Meta.Namespace && route.InvocationMode == asyncMode &&
			(route.FunctionRef.Name == r.Name || route.FunctionRef.Weights[r.Name] > 0) {
			return
		}
	}
	r.refuse(field, "no route calls %q asynchronously, and gitfn does not obey the header X-Fission-Invoke-Mode; "+
		"give those callers an HTTPTrigger with invocationMode: async, or remove invocation", r.Name)
}
