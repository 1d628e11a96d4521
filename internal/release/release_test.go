package release

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func hello() Definition {
	return Definition{
		Function: &v1.Function{ObjectMeta: named("hello"), Spec: v1.FunctionSpec{
			Package: "code", FunctionSettings: v1.FunctionSettings{Inputs: v1.Inputs{ConfigMaps: []string{"look"}}},
		}},
		Package: &v1.Package{ObjectMeta: named("code"), Spec: v1.PackageSpec{
			Environment: "node",
			Source:      &v1.Archive{Path: "hello.js", Checksum: new(v1.ChecksumOf([]byte("code")))},
		}},
		Environment: &v1.Environment{
			ObjectMeta: named("node"),
			Spec:       v1.EnvironmentSpec{Runtime: v1.Runtime{Language: v1.Node}},
		},
	}
}

func TestVersionNameFollowsItsInputsAlone(t *testing.T) {
	// If one of these names changes, an upgrade restarts every function.
	const unchanged = "hello-d0182185f23a04a47bcf804c"
	memory := &v1.Resources{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")}}
	for name, tc := range map[string]struct {
		edit func(d Definition, committed map[string]v1.Checksum)
		want string
	}{
		"nothing": {func(Definition, map[string]v1.Checksum) {}, unchanged},
		"limits, pool sizes, labels and the package's name": {func(d Definition, _ map[string]v1.Checksum) {
			s := &d.Function.Spec
			s.Timeout = "1s"
			s.IdleTimeout = "1s"
			s.MinInstances = new(int32(1))
			s.MaxInstances = new(int32(2))
			s.RequestsPerInstance = new(int32(3))
			s.Package, d.Package.Name, d.Function.Labels = "other", "other", map[string]string{"a": "b"}
			d.Environment.Spec.PoolSize, d.Environment.Spec.MaxPoolSize = new(int32(9)), new(int32(9))
		}, unchanged},
		"another function's ConfigMap": {func(_ Definition, c map[string]v1.Checksum) {
			c["other"] = v1.ChecksumOf(nil)
		},
			unchanged},

		"its ConfigMap": {func(_ Definition, c map[string]v1.Checksum) { c["look"] = v1.ChecksumOf(nil) },
			"hello-3d5195019f93a325f7054b4f"},
		"namespace": {func(d Definition, _ map[string]v1.Checksum) { d.Function.Namespace = "other" },
			"hello-bc59403a51d6628a0cde0500"},
		"code": {func(d Definition, _ map[string]v1.Checksum) {
			*d.Package.Spec.Source.Checksum = v1.ChecksumOf(nil)
		},
			"hello-19ba3a294e77abba9296f00d"},
		"build command": {func(d Definition, _ map[string]v1.Checksum) { d.Package.Spec.BuildCommand = "make" },
			"hello-81deacde0b6d6e75292bd4be"},
		"no build": {func(d Definition, _ map[string]v1.Checksum) {
			d.Package.Spec.Deployment = d.Package.Spec.Source
		},
			"hello-f1b0ac7da4468eda0f6588c8"},
		"entry point": {func(d Definition, _ map[string]v1.Checksum) { d.Function.Spec.Entrypoint = "other" },
			"hello-264454a311ce0a6a12eb5ea7"},
		"a Secret's name": {func(d Definition, _ map[string]v1.Checksum) {
			d.Function.Spec.Secrets = []string{"db"}
		},
			"hello-cc8de7205e69395474ad7460"},
		"resources": {func(d Definition, _ map[string]v1.Checksum) { d.Environment.Spec.Resources = memory },
			"hello-a70c39f33e344518d860ae8a"},
		"runtime": {func(d Definition, _ map[string]v1.Checksum) { d.Environment.Spec.Runtime.Version = "22" },
			"hello-83405529af8332c667f2ddcb"},
		"builder": {func(d Definition, _ map[string]v1.Checksum) {
			d.Environment.Spec.Builder = &v1.Builder{Env: []v1.EnvVar{{Name: "A", Value: "b"}}}
		}, "hello-ad1f28676bdb5e72f5e5c833"},
		"an inherited variable": {func(d Definition, _ map[string]v1.Checksum) {
			d.Environment.Spec.Defaults = &v1.FunctionSettings{
				Inputs: v1.Inputs{Env: []v1.EnvVar{{Name: "A", Value: "b"}}},
			}
		}, "hello-649ca7e4cbf5e47899991a9b"},
	} {
		d, committed := hello(), map[string]v1.Checksum{}
		tc.edit(d, committed)
		if got := d.Version(committed).Name; got != tc.want {
			t.Errorf("%s: %s, want %s", name, got, tc.want)
		}
	}
}

func content() *Content {
	d := hello()
	return &Content{
		Objects:  specs.Objects{Functions: []*v1.Function{d.Function}, Packages: []*v1.Package{d.Package}},
		Outside:  []*v1.Environment{d.Environment},
		Versions: []string{"hello-1"},
	}
}

// formatOne is content() as format 1 has it.
const formatOne = "KLUv/UQA0QD1BwCikzggUGcsAPRukWGuZGJWsp9kIGSlACoeYUmAyZ1XgEQANAQ1eQEQnWvmh72EsZGJJuiF6QLZ/dn3ayakCdiskZPGo6TW5IgY3Q976bDA0jQYV3SuGRibuSBtR0mttV4xEtIKRiqWkggJQQ51cKEVSidlYAorJKmmGB89SMVgpebV2uBogwuJEQzq+P5ReXR1GMzI79spmH/2j0rEamYdXQ4EROea+Z6Z7PzZ90rQKI/eLMLvJ+wHY6IhgP1nv9qRR/XTUW7Nvu/FjuzH8OjN4vq+H8M/e57MePb7c9jLXhix2PkTCABbG2DXIgJ4BKoWvMVCYFkXmM3R6/JipJ3vA5g="

func TestStoredAndNewReleasesDecodeWhole(t *testing.T) {
	encoded, err := Encode("main", "abc", content())
	if err != nil {
		t.Fatal(err)
	}
	stored, err := base64.StdEncoding.DecodeString(formatOne)
	if err != nil {
		t.Fatal(err)
	}
	for _, release := range []*v1.Release{encoded, {Spec: v1.ReleaseSpec{Format: 1, Content: stored}}} {
		got, err := Decode(release)
		if err != nil {
			t.Fatal(err)
		}
		if d := cmp.Diff(content(), got); d != "" {
			t.Errorf("content (-want +got):\n%s", d)
		}
		if definitions := got.Definitions(got.Index()); definitions[0].Environment != got.Outside[0] {
			t.Errorf("definitions: %+v", definitions)
		}
	}
}

func TestDecodeRefusesWhatItCannotReadWhole(t *testing.T) {
	for want, damage := range map[string]func(*v1.Release){
		"has format 2": func(r *v1.Release) { r.Spec.Format = 2 },
		"is damaged":   func(r *v1.Release) { r.Spec.Content = r.Spec.Content[:len(r.Spec.Content)/2] },
		"differ": func(r *v1.Release) {
			r.Spec.Content = encoder.EncodeAll([]byte(`{"functions": [{}]}`), nil)
		},
	} {
		release, _ := Encode("main", "abc", content())
		damage(release)
		if _, err := Decode(release); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestNameFitsInALabel(t *testing.T) {
	got := Name(strings.Repeat("a", 37)+"-"+strings.Repeat("b", 200), nil)
	if got != strings.Repeat("a", 37)+"-e3b0c44298fc1c149afbf4c8" {
		t.Errorf("got %s", got)
	}
}
