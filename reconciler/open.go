package reconciler

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/reconciler/internal/source"
	"gitfn.dev/gitfn/specs"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// opener is a follower's hold on its source.
type opener struct {
	// opening guards these: a repair of storage opens the source too.
	opening     sync.Mutex
	closeSource func()

	// past comes from the Channel. The source is not opened until recalled is closed, which says that it is set.
	past     source.Past
	recalled chan struct{}
}

// open returns the source, with the credentials as they are now.
func (f *follower) open(ctx context.Context) (*source.Source, error) {
	if err := f.checkSource(); err != nil {
		return nil, err
	}
	if faults := specs.Check(f.repository); len(faults) > 0 {
		return nil, fmt.Errorf("the Repository's %s: %s", faults[0].Field, faults[0].Message)
	}
	spec := &f.repository.Spec
	access, err := f.access(ctx, f.repository)
	if err != nil {
		return nil, err
	}
	select {
	case <-f.recalled:
	case <-f.lifetime.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	f.opening.Lock()
	defer f.opening.Unlock()
	if err := f.lifetime.Err(); err != nil {
		return nil, err
	}
	if f.source.Load() == nil {
		config := source.Config{
			URL: spec.URL, Branch: spec.Branch, Tag: spec.Tag, Worktree: spec.Worktree, CacheDir: f.cache,
			OnlyCredentials: !f.Grants.IsAll(), Past: f.past,
		}
		if spec.Previews != nil {
			config.Previewed = branchPattern(spec.Previews).MatchString
		}
		opened := source.New(config)
		stopWatch := kube.Background(f.lifetime, func(ctx context.Context) { opened.Watch(ctx, f.fetchNow.Raise) })
		f.closeSource = func() {
			stopWatch()
			opened.Close()
		}
		opened.SetAccess(access)
		f.source.Store(opened)
	}
	f.source.Load().SetAccess(access)
	return f.source.Load(), nil
}

// access reads the Secrets that lead to a Repository's source.
func (r *reconciler) access(ctx context.Context, repository *v1.Repository) (access source.Access, err error) {
	access.Dialer = r.Grants.ServerDialer(repository.Namespace)
	if access.Credentials, err = r.readSecret(ctx, repository.Namespace, repository.Spec.SecretRef); err != nil {
		return access, fmt.Errorf("cannot read the source's credentials: %w; see the Repository's secretRef", err)
	}
	if access.Proxy, err = r.readSecret(ctx, repository.Namespace, repository.Spec.ProxySecretRef); err != nil {
		return access, fmt.Errorf("cannot read the proxy's address: %w; see the Repository's proxySecretRef", err)
	}
	return access, nil
}

// leadsToSource reports whether a Secret is one that access reads.
func (f *follower) leadsToSource(secret client.ObjectKey) bool {
	return f.refersTo(f.repository.Spec.SecretRef, secret) || f.refersTo(f.repository.Spec.ProxySecretRef, secret)
}

// refersTo reports whether a reference in the Repository, which can be nil, means a Secret.
func (f *follower) refersTo(ref *v1.SecretReference, secret client.ObjectKey) bool {
	return ref != nil && secret == client.ObjectKey{Namespace: f.key.Namespace, Name: ref.Name}
}

// readSecret returns a Secret's data, which is nil only if ref is.
func (r *reconciler) readSecret(ctx context.Context, namespace string, ref *v1.SecretReference) (map[string][]byte, error) {
	if ref == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var secret corev1.Secret
	if err := r.Cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret); err != nil || secret.Data != nil {
		return secret.Data, err
	}
	return map[string][]byte{}, nil
}

// checkSource keeps tenants off the reconciler's own disk, where the others' sources are.
func (f *follower) checkSource() error {
	if spec := &f.repository.Spec; !f.Grants.IsAll() && (spec.Worktree || source.IsLocal(spec.URL)) {
		return errors.New("a local path and worktree are only for `gitfn up`; give the Repository an https, ssh or git url")
	}
	return nil
}
