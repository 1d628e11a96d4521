package process

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gitfn.dev/gitfn/runtime/internal/child"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	"gitfn.dev/gitfn/runtime/internal/sandbox"
	"gitfn.dev/gitfn/runtime/internal/watchdog"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// enclose gives a generic instance its sandbox, which has no function's code in it yet.
func (i *instance) enclose() (err error) {
	paths := sandbox.Paths{
		Read:  slices.Concat(i.tool.installation, []string{i.path("secrets"), i.path("configs")}),
		Write: []string{i.path("home"), i.path("tmp")},
	}
	if policy := i.backend.policy; policy != nil {
		if i.language == v1.Binary { // A script's first line can name any interpreter.
			paths.Read = append(paths.Read, policy.Programs()...)
		}
		if !policy.Support().Namespaces {
			paths.Read = append(paths.Read, i.diskPath("code"))
			if err := os.MkdirAll(i.diskPath("code"), 0o700); err != nil {
				return err
			}
		}
	}
	if i.sandbox, err = i.backend.enclose(i.path("sandbox"), paths); err != nil {
		return err
	}
	go func() {
		select {
		case <-i.sandbox.Broken():
			i.kill(i.blameKernel(&child.ExitError{Status: syscall.WaitStatus(syscall.SIGKILL)}))
		case <-i.life.Done():
		}
	}()
	return nil
}

// admitFunction opens the instance's sandbox to one function's files, and has the
// watchdog watch it. It reports whether the interpreter that waits must be replaced to get them.
func (i *instance) admitFunction(version *v1.FunctionVersionSpec, order *podapi.Order, log io.Writer) (restart bool, err error) {
	i.function = version.Key().String()
	paths := sandbox.Paths{Write: i.backend.allowedWrites(version)}
	subject := watchdog.Subject{
		Function: i.function, Roots: i.sandbox.Roots, Cgroup: i.sandbox.cgroup,
		Folders: []string{i.dir, i.diskPath("bodies")}, Stop: i.kill,
	}
	if version.Resources != nil {
		subject.MemoryLimit = *version.Resources.Limits.Memory()
	}
	if version.Data {
		if subject.Data, err = i.backend.dataFolder(version); err != nil {
			return false, err
		}
		order.Env[dataVariable] = subject.Data
		if watchdog.FillsDisk(subject.Data) {
			fmt.Fprintf(log, "gitfn: $%s is read-only for this instance, as it has nearly filled the disk; free some space in %s\n", dataVariable, subject.Data)
			paths.Read = append(paths.Read, subject.Data)
		} else {
			paths.Write = slices.Concat(paths.Write, []string{subject.Data})
		}
	}
	i.atEnd(i.backend.watchdog.Watch(subject))

	policy := i.backend.policy
	if policy == nil {
		return false, nil
	}
	i.output.setAdvice(writingAdvice(version))
	// Landlock can never be widened, so a process that runs gets only what appears in a folder that it has.
	fixed := !policy.Support().Namespaces
	if fixed && order.Dependencies == "" && len(paths.Read)+len(paths.Write) == 0 && linkTree(order.Root, i.diskPath("code")) == nil {
		order.Root, order.Main = i.diskPath("code"), i.diskPath("code")+strings.TrimPrefix(order.Main, order.Root)
		return false, nil
	}
	if paths.Read = append(paths.Read, order.Root); order.Dependencies != "" {
		paths.Read = append(paths.Read, order.Dependencies)
	}
	return fixed, i.sandbox.Allow(paths)
}

func writingAdvice(version *v1.FunctionVersionSpec) string {
	lasting := "to keep a file, set `data: true` on the Function, and write it in $" + dataVariable
	if version.Data {
		lasting = "keep lasting files in $" + dataVariable + ", which `data: true` gives"
	}
	return "a function can write only in $TMPDIR and $HOME, which go with its instance, and not beside its code; " + lasting +
		". `gitfn up --allow-read PATH` and `--allow-write PATH` open other paths"
}

// maxLinks is about as many as take the time of starting a new interpreter.
const maxLinks = 2000

// linkTree fills an empty folder with hard links to the files of another.
func linkTree(from, to string) error {
	count := 0
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		switch count++; {
		case err != nil || path == from:
			return err
		case count > maxLinks:
			return errors.New("too many files")
		case entry.IsDir():
			return os.Mkdir(to+strings.TrimPrefix(path, from), 0o755)
		default:
			return os.Link(path, to+strings.TrimPrefix(path, from))
		}
	})
}

// blameKernel explains a SIGKILL that gitfn did not send, if the kernel's want of memory can.
func (i *instance) blameKernel(err error) error {
	exit, exited := errors.AsType[*child.ExitError](err)
	if dog := i.backend.watchdog; exited && exit.Status.Signal() == syscall.SIGKILL && i.life.Err() == nil && dog != nil && dog.KernelHasKilled() {
		return fmt.Errorf("%w: the machine had none left, and the kernel chose this instance; make it use less, or lower its maxInstances", watchdog.ErrMemory)
	}
	return err
}
