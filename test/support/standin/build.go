package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// build is strict about what Fission promises a build command.
func build(source, deployment string) error {
	if !filepath.IsAbs(source) || !filepath.IsAbs(deployment) {
		return fmt.Errorf("SRC_PKG is %q and DEPLOY_PKG is %q; both must be absolute paths", source, deployment)
	}
	if _, err := os.Lstat(deployment); err == nil {
		return errors.New("DEPLOY_PKG exists already")
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	fmt.Println("the stand-in is building")
	if !info.IsDir() {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		return os.WriteFile(deployment, content, info.Mode())
	}
	if _, err := os.Stat(filepath.Join(source, "build.sh")); err == nil {
		// By its relative name, since the command must have been started in the source.
		cmd := exec.Command("/bin/sh", "build.sh")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("build.sh: %w", err)
		}
	}
	return os.CopyFS(deployment, os.DirFS(source))
}
