// Package release defines the content of a Release, and how a function's
// version is named. Both are stored, so both are formats: a later gitfn must
// read what this one writes, and name the same inputs the same.
package release

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

const (
	// format 1 is a Content as JSON, compressed with zstd.
	format = 1
	// MaxBytes is the most compressed content that fits in etcd once it is base64.
	MaxBytes = 1 << 20
	// maxDecoded bounds the memory that a damaged Release can claim.
	maxDecoded = 256 << 20
)

// Content is one commit's resolved objects. It is immutable once encoded.
type Content struct {
	// Objects has ConfigMaps without their data.
	specs.Objects
	// Outside holds the Environments that the commit uses but does not define,
	// as they were when the Release was made.
	Outside []*v1.Environment `json:"outside,omitempty"`
	// Versions names each Function's version, in the order of Functions.
	Versions []string `json:"versions,omitempty"`
	// Data names each ConfigMap's data in storage, in the order of ConfigMaps.
	Data []v1.Checksum `json:"data,omitempty"`
	// Pins has one entry for each distinct pinned reference among the triggers.
	Pins []Pin `json:"pins,omitempty"`
	// Secrets holds the encrypted Secrets that versions and triggers read, pinned ones too.
	Secrets []*Secret `json:"secrets,omitempty"`
	// Files names each object's spec file, in the order of All. Older Releases have none.
	Files []string `json:"files,omitempty"`
}

// AllVersions names every version that the Release runs, the pinned ones too.
func (c *Content) AllVersions() []string {
	versions := slices.Clone(c.Versions)
	for _, pin := range c.Pins {
		versions = append(versions, pin.Version)
	}
	return versions
}

// Pin is a pinned reference, resolved.
type Pin struct {
	Namespace string `json:"namespace"`
	v1.Pin
	// Limits is what the function had where the pin was found, with no minimum of instances.
	Limits v1.Limits `json:"limits"`
	// Spec is the version's, so that it can be made again.
	Spec *v1.FunctionVersionSpec `json:"spec,omitempty"`
	// Original is the version that the commit names, if Version is a preview's copy of it.
	Original string `json:"original,omitempty"`
}

// NewPin returns a pin to a version.
func NewPin(version *v1.FunctionVersion, limits v1.Limits) Pin {
	limits.MinInstances = 0
	return Pin{
		Namespace: version.Spec.Namespace,
		Pin:       v1.Pin{Function: version.Spec.Function, Version: version.Name},
		Limits:    limits,
		Spec:      &version.Spec,
	}
}

// With valid options, neither constructor fails.
var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<17))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxDecoded))
)

// Encode returns the Release of a commit, without a namespace. Equal arguments give equal names.
func Encode(channel, revision string, content *Content) (*v1.Release, error) {
	plain, err := json.Marshal(content)
	if err != nil {
		return nil, fmt.Errorf("encode release: %w", err)
	}
	sum := sha256.Sum256(plain)
	return &v1.Release{
		ObjectMeta: metav1.ObjectMeta{Name: Name(channel, []byte(channel+"\n"+revision+"\n"+string(sum[:])))},
		Spec: v1.ReleaseSpec{
			Channel:  channel,
			Revision: revision,
			Format:   format,
			Content:  encoder.EncodeAll(plain, nil),
		},
	}, nil
}

// Decode returns a Release's content.
func Decode(release *v1.Release) (*Content, error) {
	if release.Spec.Format != format {
		return nil, fmt.Errorf(
			"release %s has format %d, and this gitfn reads format %d; run the gitfn that wrote it, or a newer one",
			release.Name, release.Spec.Format, format)
	}
	plain, err := decoder.DecodeAll(release.Spec.Content, nil)
	if err != nil {
		return nil, fmt.Errorf("release %s is damaged: %w", release.Name, err)
	}
	content := &Content{}
	if err := json.Unmarshal(plain, content); err != nil {
		return nil, fmt.Errorf("release %s is damaged: %w", release.Name, err)
	}
	if len(content.Versions) != len(content.Functions) || len(content.Data) != len(content.ConfigMaps) {
		return nil, fmt.Errorf("release %s is damaged: its lists differ in length", release.Name)
	}
	return content, nil
}

// Name joins a readable stem and a digest of inputs into a name that also fits in a label.
func Name(stem string, inputs []byte) string {
	sum := sha256.Sum256(inputs)
	return strings.TrimRight(stem[:min(len(stem), 38)], "-.") + "-" + hex.EncodeToString(sum[:12])
}
