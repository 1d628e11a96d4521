package faults

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"gitfn.dev/gitfn/test/support/gitserver"
	"gitfn.dev/gitfn/test/support/harness"
)

func TestAStartOnAFullDiskAsksForSpace(t *testing.T) {
	t.Parallel()
	repo := gitserver.New(t)
	repo.Write("app.yaml", harness.Environment("binary")+harness.Function("hello", "binary", "hello.sh"))
	repo.Write(harness.Handler("binary", "hello", "hi"))
	l := &local{run: &run{recorder: &recorder{t: t}}, up: harness.New(t, repo.Bare)}
	l.mountDisk(t)
	l.up.Start().Wait(repo.CommitAndPush("First"))
	l.up.Stop()

	filler, err := os.Create(filepath.Join(l.up.Data, "filler"))
	l.must(err)
	defer filler.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	full, err := filler.Seek(0, io.SeekCurrent)
	l.must(err)
	for _, free := range []int64{0, 10, 20} {
		l.must(filler.Truncate(full - free<<20))
		l.up.Run("up", repo.Bare, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0").Want(t, 1, "less than 32 MiB free; free some space")
	}
	l.must(filler.Truncate(full - 33<<20))
	l.up.Start().WantBody("/hello", "hi")
}
