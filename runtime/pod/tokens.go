package pod

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/podapi"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// sidecarTokens returns the tokens that a pod's sidecar asks for: poolmgr's, and the routers'.
func sidecarTokens(secret string, pod types.NamespacedName) (control, call string) {
	return wire.Derive(secret, "control "+pod.String()), wire.Derive(secret, "call "+pod.String())
}

// secretOf returns the key that a pod was made with. Only one from before an upgrade has the
// SharedKey.
func (c *Config) secretOf(pod *corev1.Pod) string {
	control, _ := sidecarTokens(c.SharedKey, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	asksForIt := func(variable corev1.EnvVar) bool {
		return strings.Contains(variable.Value, podapi.Hash(control))
	}
	sidecar := containerOf(&pod.Spec, sidecarContainer)
	if c.SharedKey != "" && sidecar != nil && slices.ContainsFunc(sidecar.Env, asksForIt) {
		return c.SharedKey
	}
	return c.Token
}

// delegate returns a token for a pod. Routers and storage accept it if it is listed in
// wire.PodTokens. During an upgrade, those of the earlier release check its signature instead.
func (c *Config) delegate(scope wire.Scope) string {
	return wire.Delegate(cmp.Or(c.SharedKey, c.Token), scope)
}

// Tokens lists the tokens of the instances that run. It is complete once Adopt has returned.
func (b *Backend) Tokens() *wire.PodTokens { return &b.tokens }

// issueToken returns the token with which the pod reads its code and calls routes, and
// makes it good until the instance ends. The next poolmgr comes to the same token.
func (i *instance) issueToken(version *v1.FunctionVersion) string {
	scope := wire.Scope{Caller: version.Spec.Key().String()}
	for _, checksum := range version.Status.Artifact.Checksums() {
		scope.Archives = append(scope.Archives, checksum.Sum)
	}
	if i.secret != i.backend.config.SharedKey {
		scope.Pod = wire.Derive(i.secret, "pod "+i.key.String())
	}
	token := i.backend.config.delegate(scope)
	release := i.backend.tokens.Hold(wire.Fingerprint(token))
	context.AfterFunc(i.ended, func() {
		// If only this poolmgr's term has ended, the pod keeps running, so its token must stay
		// good.
		if i.term.Err() == nil {
			release()
		}
	})
	return token
}

// renewToken makes the token of an earlier poolmgr's pod good again. A pod that is finishing its
// last requests no longer answers questions, so its version is read from its label.
func (i *instance) renewToken(versionName string) {
	versionName = cmp.Or(versionName, i.latest().Labels[versionLabel])
	if versionName == "" {
		return
	}
	// Whoever can make a pod can have it claim any version, but only in their own namespace.
	version, err := i.backend.version(i.term, versionName)
	if err == nil && version.Status.Artifact != nil && version.Spec.Namespace == i.key.Namespace {
		i.issueToken(version)
	}
}

func (c *Config) readVersion(ctx context.Context, name string) (*v1.FunctionVersion, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	version := &v1.FunctionVersion{}
	if c.Cluster.Cache.Get(ctx, c.Cluster.Key(name), version) == nil && version.Status.Artifact != nil {
		return version, nil
	}
	// The watch can lag behind.
	version = &v1.FunctionVersion{}
	return version, c.Cluster.Get(ctx, c.Cluster.Key(name), version)
}
