package specs

import v1 "gitfn.dev/gitfn/specs/v1"

// invocation checks the async and retries of an HTTPTrigger, or of a Function that has a route.
func (c *checker) invocation(in v1.Invocation) {
	c.between("spec.retries", in.Retries, 0, 100)
	if in.Retries != nil && !in.Async {
		c.fault("spec.retries", "only an asynchronous call is tried again; set async: true, or remove retries")
	}
}

func (c *checker) functionInvocation(spec *v1.FunctionSpec) {
	switch {
	case spec.Route != "":
		c.invocation(spec.Invocation)
	case spec.Async:
		c.fault("spec.async", "async is for the Function's route, and it has none; set route, or move async to the HTTPTrigger")
	case spec.Retries != nil:
		c.fault("spec.retries", "retries is for the Function's route, and it has none; move retries to the trigger")
	}
}
