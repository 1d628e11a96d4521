package inputs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/runtime/internal/backend"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// Kind tells a Secret from a ConfigMap.
type Kind string

// The kinds.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
)

// Name names a Secret or a ConfigMap.
type Name struct {
	Kind            Kind
	Namespace, Name string
}

// IsUsedBy reports whether a version gets values from it.
func (input Name) IsUsedBy(spec *v1.FunctionVersionSpec) bool {
	if spec.Namespace != input.Namespace {
		return false
	}
	if input.Kind == Secret {
		return spec.ReadsSecret(input.Name)
	}
	_, configMaps := spec.Names()
	_, committed := spec.Committed[input.Name]
	return !committed && slices.Contains(configMaps, input.Name)
}

// Cache keeps the Secrets and ConfigMaps that were read, until they change,
// so that a cold start need not ask the API server. It is safe for concurrent use.
type Cache struct {
	cluster Lookup
	storage protocol.Storage

	mu    sync.Mutex
	reads map[Name]*cachedRead
}

// cachedRead is put in the cache before its read begins. A change during the read removes it
// again, so an outdated value is never kept.
type cachedRead struct {
	data map[string][]byte
	done bool
	// missing is the read's error, if it found nothing.
	missing error
}

// NewCache returns a Cache that reads from the cluster, and a commit's own ConfigMaps from storage.
func NewCache(cluster Lookup, storage protocol.Storage) *Cache {
	return &Cache{cluster: cluster, storage: storage, reads: map[Name]*cachedRead{}}
}

// Forget drops a Secret or a ConfigMap that has changed.
func (c *Cache) Forget(input Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reads, input)
}

// Get returns the keys of a Secret or a ConfigMap.
func (c *Cache) Get(ctx context.Context, input Name) (map[string][]byte, error) {
	c.mu.Lock()
	if read := c.reads[input]; read != nil && read.done {
		defer c.mu.Unlock()
		return read.data, nil
	}
	read := &cachedRead{}
	c.reads[input] = read
	c.mu.Unlock()

	get := c.cluster.ConfigMap
	if input.Kind == Secret {
		get = c.cluster.Secret
	}
	data, err := get(ctx, input.Namespace, input.Name)
	err = kube.Outage(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	if read.data, read.done = data, err == nil; apierrors.IsNotFound(err) {
		read.missing = err
	}
	return data, err
}

// GetAsWatched is like Get, but also remembers that an object was missing. Use it only if you
// read again after each change. A cold start must use Get, because it can come before the watch
// has reported a new object.
func (c *Cache) GetAsWatched(ctx context.Context, input Name) (map[string][]byte, error) {
	c.mu.Lock()
	missing := cmp.Or(c.reads[input], &cachedRead{}).missing
	c.mu.Unlock()
	if missing != nil {
		return nil, missing
	}
	return c.Get(ctx, input)
}

// Load looks up all that a version gets from Secrets and ConfigMaps.
func (c *Cache) Load(ctx context.Context, object *v1.FunctionVersion) (load backend.Load, err error) {
	lookup := versionLookup{c, object.Spec.Committed}
	binding, err := Bind(ctx, lookup, &object.Spec, object.Spec.Inputs)
	if err != nil {
		return load, err
	}
	bound := *object // A pod's spec refers to Secrets by their real names.
	spec := &bound.Spec
	spec.Env, spec.EnvFrom = binding.Apply(object.Spec.Inputs)
	load = backend.Load{
		Version: &bound, Secrets: map[string]map[string][]byte{},
		ConfigMaps: map[string]map[string][]byte{},
	}
	if load.Env, load.Secret, err = Variables(ctx, lookup, spec.Namespace, spec.Env, spec.EnvFrom); err != nil {
		return load, err
	}
	for _, name := range spec.Secrets {
		source := binding[name]
		if source == "" {
			continue // This is a Secret that previews do not get.
		}
		if load.Secrets[name], err = lookup.Secret(ctx, spec.Namespace, source); err != nil {
			fix := "run `gitfn secret set " + source + " KEY`"
			return load, Name{Secret, spec.Namespace, source}.Explain(err, fix)
		}
	}
	for _, name := range spec.ConfigMaps {
		if load.ConfigMaps[name], err = lookup.ConfigMap(ctx, spec.Namespace, name); err != nil {
			fix := "add it to the commit or to the cluster"
			return load, Name{ConfigMap, spec.Namespace, name}.Explain(err, fix)
		}
	}
	// The stamp is hashed from fmt's output, which sorts keys and, unlike JSON, keeps bytes that
	// are not UTF-8.
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q", load.Env, load.Secrets, load.ConfigMaps)
	load.Stamp = hex.EncodeToString(hash.Sum(nil))
	return load, nil
}

// Explain turns the error of a read into a message for the user.
func (input Name) Explain(err error, fixIfMissing string) error {
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%s %s/%s does not exist; %s",
			input.Kind, input.Namespace, input.Name, fixIfMissing)
		return wire.About(string(input.Kind), input.Name, err)
	}
	return fmt.Errorf("read %s %s/%s: %w", input.Kind, input.Namespace, input.Name, err)
}

// versionLookup finds a version's own ConfigMaps in storage, and all else in the cluster.
type versionLookup struct {
	cache     *Cache
	committed map[string]v1.Checksum
}

func (l versionLookup) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return l.cache.Get(ctx, Name{Secret, namespace, name})
}

func (l versionLookup) ConfigMap(
	ctx context.Context, namespace, name string,
) (data map[string][]byte, err error) {
	checksum, committed := l.committed[name]
	if !committed {
		return l.cache.Get(ctx, Name{ConfigMap, namespace, name})
	}
	err = l.cache.storage.GetJSON(ctx, protocol.ArchiveKey(checksum), &data)
	return data, wire.Outage(err)
}
