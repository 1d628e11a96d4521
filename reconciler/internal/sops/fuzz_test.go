package sops

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/test/support/sopstest"
)

// FuzzOpen holds that no edit of a file gives a Secret other values, or shows one in an error.
func FuzzOpen(f *testing.F) {
	// The fuzzer's workers are processes that each run this, and inherit the key of the seeds.
	const variable = "GITFN_FUZZ_KEY"
	if os.Getenv(variable) == "" {
		key := sopstest.NewKey(f)
		f.Setenv(variable, key.File)
		f.Add(key.Encrypt(secret))
		f.Add(key.Encrypt(secret, sopstest.OnlyValues))
	}
	ring := NewKeyring("keys", map[string][]byte{"a.agekey": []byte(os.Getenv(variable))})
	f.Fuzz(func(t *testing.T, file string) {
		tree := fstest.MapFS{"secret.yaml": {Data: []byte(file)}, "a.js": {Data: []byte("1")}, "a.yaml": {Data: []byte(function)}}
		commit, err := new(specs.Loader).Load(tree, specs.Options{})
		if err != nil {
			t.Fatal(err)
		} else if len(commit.Problems) > 0 {
			return
		}
		for _, encrypted := range commit.Secrets {
			opened, err := ring.Open(encrypted)
			if strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("the error has a value: %v", err)
			}
			if err != nil || opened == nil {
				continue
			}
			key, err := ring.dataKey(opened.Keys)
			if err != nil {
				t.Fatal(err)
			}
			data, err := key.data(opened.Values)
			// SOPS leaves an empty value plain, and no MAC covers its key.
			maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
			want := maps.Clone(values)
			delete(want, "empty")
			if err != nil || !maps.EqualFunc(data, want, func(got []byte, want string) bool { return string(got) == want }) {
				t.Errorf("the Secret has %q, %v", data, err)
			}
		}
	})
}
