package doctor

import (
	"errors"
	"fmt"
	"os"

	"gitfn.dev/gitfn/runtime/process"
)

// checkSandbox says which of the sandbox's promises hold on this machine.
func (d *doctor) checkSandbox() {
	support, err := process.DetectSandbox("")
	if err != nil && !errors.Is(err, process.ErrNoSandbox) {
		d.note("sandbox", resultFailure, "it could not be tried: "+err.Error(),
			"check that $TMPDIR is a folder with room in it")
		return
	} else if err != nil {
		d.note("sandbox", resultWarning, fmt.Sprintf("%v. They can do all that you can", err),
			"run only code that you trust; `gitfn up` serves only on loopback, and no previews of a remote source, unless you add --sandbox=off")
		return
	}
	means := "namespaces and seccomp"
	if support.Landlock > 0 {
		means = fmt.Sprintf("Landlock %d and seccomp", support.Landlock)
		if support.Namespaces {
			means = "namespaces, " + means
		}
	}
	d.note("sandbox", resultOK, "made of "+means, "")
	for _, refused := range []string{
		"read the data directory, your home, the git source, or another function's code or Secrets",
		"signal or trace gitfn or another function, or connect to their sockets or your SSH agent",
		"write to its own code, or to shared dependencies",
	} {
		d.note("sandbox", resultOK, "a function cannot "+refused, "")
	}
	d.note("sandbox", resultOK, "a preview writes no cache that production reads", "")
	d.note("sandbox", resultOK, "$GITFN_URL answers only its own function", "")
	if support.Namespaces {
		d.note("sandbox", resultOK, "a function sees no other process in /proc, and has a /tmp of its own", "")
	} else {
		d.note("sandbox", resultWarning,
			fmt.Sprintf("there are no user namespaces (%v). So /tmp is closed, and a function sees the names and command lines "+
				"of other processes, though not their variables, memory or files", support.WhyNoNamespaces),
			"allow gitfn user namespaces, on Ubuntu with an AppArmor profile that has `userns,`")
	}
	if os.Geteuid() == 0 {
		d.note("sandbox", resultOK,
			"you are root; a function gets none of root's powers, but a user of gitfn's own is safer still",
			"")
	}
	d.note("bounds", resultOK,
		fmt.Sprintf("at most %d instances, unless --max-instances says otherwise", process.DefaultMaxInstances()),
		"")
}
