package v1

// DefaultAsyncRetries is how often an asynchronous call is tried again, unless its route says otherwise.
const DefaultAsyncRetries = 5

// Invocation says whether a route's caller waits for the function.
type Invocation struct {
	// Async stores each request of up to 1 MiB and answers 202 at once. The function gets it afterwards, at least
	// once.
	// +optional
	Async bool `json:"async,omitempty"`
	// Retries is how often an asynchronous call that the function fails is tried again. It needs async. Default 5.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	Retries *int32 `json:"retries,omitempty"`
}
