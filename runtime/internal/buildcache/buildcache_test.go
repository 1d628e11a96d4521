package buildcache_test

import (
	"strings"
	"testing"

	"gitfn.dev/gitfn/runtime/internal/backend"
	"gitfn.dev/gitfn/runtime/internal/buildcache"
	v1 "gitfn.dev/gitfn/specs/v1"
	"gitfn.dev/gitfn/test/support/storagetest"
)

func key(namespace, value string, secret bool, parts ...string) string {
	return buildcache.Key(backend.Build{
		Version: &v1.FunctionVersionSpec{Namespace: namespace},
		Env:     map[string]string{"A": value}, Secret: map[string]bool{"A": secret},
	}, parts...)
}

func TestKey(t *testing.T) {
	for name, holds := range map[string]bool{
		"a secret's value is no part of it":   key("a", "1", true) == key("a", "2", true),
		"a plain value is":                    key("a", "1", false) != key("a", "2", false),
		"and so is the namespace":             key("a", "1", false) != key("b", "1", false),
		"its parts cannot run into the other": key("a", "1", false, "x y", "z") != key("a", "1", false, "x", "y z"),
	} {
		if !holds {
			t.Errorf("not so: %s", name)
		}
	}
}

func TestDamagedRecordIsNoHit(t *testing.T) {
	storage, key := storagetest.Start(t, t.TempDir()), key("a", "1", false)
	for _, record := range []string{"{", "{}"} {
		if err := storage.Put(t.Context(), key, strings.NewReader(record)); err != nil {
			t.Fatal(err)
		}
		if _, hit, err := buildcache.Get(t.Context(), storage, key); hit || err != nil {
			t.Errorf("%q: hit is %t (%v)", record, hit, err)
		}
	}
}
