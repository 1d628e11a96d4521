package sandbox

import "errors"

// ErrUnsupported says that this machine can have no sandbox.
var ErrUnsupported = errors.New("functions can have no sandbox here")

// Support is what this machine's kernel gives to build sandboxes from.
type Support struct {
	// Namespaces says that a sandbox can have its own mounts and process IDs.
	Namespaces bool
	// WhyNoNamespaces is the error that trying them gave.
	WhyNoNamespaces error
	// Landlock is its version, or 0 if there is none that will do.
	Landlock int
}
