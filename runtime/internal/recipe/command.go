package recipe

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"gitfn.dev/gitfn/internal/wire"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const shell = "/bin/sh"

// buildBinary runs the function's build.sh, if it has one.
func (j *job) buildBinary(ctx context.Context) (v1.Artifact, error) {
	script, ok := j.source.byPath[path.Join(j.source.home, "build.sh")]
	switch {
	case !ok || script.Path == j.source.main:
		return j.unbuilt(nil), nil
	case script.Executable:
		return j.buildByCommand(ctx, "./build.sh")
	default:
		return j.buildByCommand(ctx, "sh build.sh")
	}
}

// foreignCommand finds the script of a Fission builder image, which is on the PATH or at the root.
func foreignCommand(command string) string {
	if command != "" && command != "build" && command != installCommand {
		return command
	}
	if _, err := exec.LookPath("build"); err != nil {
		return "/build"
	}
	return "build"
}

// buildByCommand runs a Package's or an Environment's own command.
func (j *job) buildByCommand(ctx context.Context, command string) (artifact v1.Artifact, err error) {
	err = j.inWorkspace(ctx, j.source.Zip, j.Output, func(ctx context.Context, w *workspace) error {
		deployed, info, err := w.runCommand(ctx, command)
		switch {
		case err != nil:
		case info == nil:
			artifact.Code, err = w.storeTree(ctx)
		case info.IsDir():
			artifact.Code.Checksum, err = w.storeFolder(ctx, deployed, []string{"."}, nil)
		default:
			artifact.Code.Checksum, err = w.storeFile(ctx, deployed)
		}
		return err
	})
	return artifact, err
}

// runCommand returns the file or folder that the command made at $DEPLOY_PKG.
// If it made none, info is nil.
func (w *workspace) runCommand(
	ctx context.Context, command string, env ...string,
) (deployed string, info fs.FileInfo, err error) {
	deployed = filepath.Join(w.dir, "deploy")
	env = append(env, "SRC_PKG="+w.at(w.source.main), "DEPLOY_PKG="+deployed)
	script := step{title: command, folder: w.source.home, args: []string{shell, "-c", command}, env: env}
	if err := w.run(ctx, script); err != nil {
		return "", nil, err
	}
	if deployed, err = filepath.EvalSymlinks(deployed); errors.Is(err, fs.ErrNotExist) {
		return "", nil, nil
	} else if err != nil {
		return "", nil, err
	}
	if !within(w.dir, deployed) {
		return "", nil, wire.Reject("the build made $DEPLOY_PKG as a link that leads out of its folder; " +
			"have it make a copy instead")
	}
	if info, err = os.Stat(deployed); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		err = wire.Reject("the build made $DEPLOY_PKG, but not as a file or a folder; make it one")
	}
	return deployed, info, err
}

// storeTree stores the source as the build has left it.
func (w *workspace) storeTree(ctx context.Context) (v1.Code, error) {
	if _, err := os.Stat(w.at(w.source.main)); err != nil {
		return v1.Code{}, wire.Reject("the build removed %s; leave it in place, or put the result at $DEPLOY_PKG",
			w.source.main)
	}
	sum, err := w.storeFolder(ctx, w.tree, []string{"."}, w.source)
	return v1.Code{Checksum: sum, Main: w.source.main}, err
}
