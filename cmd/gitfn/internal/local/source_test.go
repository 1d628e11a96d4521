package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseSource(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	for _, dir := range []string{
		"work/.git/objects", "work/.git/HEAD", "work/apps/shop", "bare.git/objects", "bare.git/HEAD",
	} {
		if err == nil {
			err = os.MkdirAll(filepath.Join(root, dir), 0o700)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	work := filepath.Join(root, "work")
	login := func(username, password string) map[string][]byte {
		return map[string][]byte{"username": []byte(username), "password": []byte(password)}
	}
	for text, want := range map[string]Source{
		".":                                 {URL: work, Local: true},
		"shop":                              {URL: work, Local: true, Folder: "apps/shop"},
		"../.git":                           {URL: work, Local: true},
		"file://" + root + "/bare.git":      {URL: root + "/bare.git", Local: true},
		"gone":                              {URL: work + "/apps/gone", Local: true, Missing: true},
		"git@example.com:team/app.git":      {URL: "git@example.com:team/app.git"},
		"ssh://git@example.com/app":         {URL: "ssh://git@example.com/app"},
		"https://me:p%40ss@example.com/app": {URL: "https://example.com/app", Credentials: login("me", "p@ss")},
		"https://token@example.com/app":     {URL: "https://example.com/app", Credentials: login("token", "")},
	} {
		got, err := ParseSource(text, filepath.Join(work, "apps"))
		if d := cmp.Diff(want, got); d != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", text, err, d)
		}
	}
	if _, err := ParseSource("https://me:tok%zz@example.com/app", "."); err == nil ||
		strings.Contains(err.Error(), "tok%") {
		t.Errorf("a malformed URL gives %v", err)
	}
}
