package procfs

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestIdleTime(t *testing.T) {
	file := filepath.Join(t.TempDir(), "uptime")
	if err := os.WriteFile(file, []byte("100.25 730.50\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, want := IdleTime(file), 730500*time.Millisecond; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
