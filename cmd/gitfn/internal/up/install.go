package up

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"gitfn.dev/gitfn/cmd/gitfn/internal/local"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/kube"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// upLabel marks the Repository that comes from the command line.
const upLabel = "gitfn.dev/up"

// install writes the objects that stand for this run's command line, and returns
// the admin token, which stays the same from run to run.
func install(
	ctx context.Context, cluster *kube.Cluster, wanted *v1.Repository, source local.Source, adminURL string,
) (token string, err error) {
	admin := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: api.Secret}}
	_, err = controllerutil.CreateOrUpdate(ctx, cluster.Client, admin, func() error {
		if token = string(admin.Data[api.TokenKey]); token == "" {
			token = rand.Text()
		}
		admin.Data = map[string][]byte{api.URLKey: []byte(adminURL), api.TokenKey: []byte(token)}
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("store the admin token: %w", err)
	}

	for name, data := range source.Secrets {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: wanted.Namespace, Name: name}}
		if data == nil {
			err = client.IgnoreNotFound(cluster.Delete(ctx, secret))
		} else {
			_, err = controllerutil.CreateOrUpdate(ctx, cluster.Client, secret, func() error {
				secret.Data = data
				return nil
			})
		}
		if err != nil {
			return "", fmt.Errorf("store the Secret %s: %w", name, err)
		}
	}
	if err := setRepository(ctx, cluster, wanted); err != nil {
		return "", fmt.Errorf("set the Repository: %w", err)
	}
	return token, nil
}

func setRepository(ctx context.Context, cluster *kube.Cluster, wanted *v1.Repository) error {
	var earlier v1.RepositoryList
	if err := cluster.List(ctx, &earlier, client.HasLabels{upLabel}); err != nil {
		return err
	}
	// A suspension stays, unless it came from a command line too.
	suspended := slices.ContainsFunc(earlier.Items, func(old v1.Repository) bool {
		return old.Spec.Suspend && old.Labels[upLabel] != "suspended"
	})
	// No flag sets the deletion policy, so it stays unless --repository has one.
	policy := wanted.Spec.DeletionPolicy
	for _, old := range earlier.Items {
		policy = cmp.Or(policy, old.Spec.DeletionPolicy)
	}
	repository := &v1.Repository{ObjectMeta: *wanted.ObjectMeta.DeepCopy()}
	_, err := controllerutil.CreateOrUpdate(ctx, cluster.Client, repository, func() error {
		repository.Labels = labels.Merge(labels.Merge(repository.Labels, wanted.Labels),
			labels.Set{upLabel: "true"})
		if wanted.Spec.Suspend {
			repository.Labels[upLabel] = "suspended"
		}
		policy = cmp.Or(policy, repository.Spec.DeletionPolicy)
		repository.Spec = wanted.Spec
		repository.Spec.DeletionPolicy = policy
		repository.Spec.Suspend = suspended || wanted.Spec.Suspend
		return nil
	})
	if err != nil {
		return err
	}
	for i := range earlier.Items {
		if old := &earlier.Items[i]; old.UID != repository.UID {
			if err := rename(ctx, cluster, old, repository); err != nil {
				return err
			}
		}
	}
	// The source may have moved on since the last run, so its verdict no longer counts.
	repository.Status = v1.RepositoryStatus{
		State:  v1.Pending,
		Live:   repository.Status.Live,
		Latest: repository.Status.Latest,
	}
	return cluster.Status().Update(ctx, repository)
}

// rename gives an earlier run's Channel to this run's Repository. No reconciler runs yet.
func rename(ctx context.Context, cluster *kube.Cluster, from, to *v1.Repository) error {
	var channels v1.ChannelList
	if err := cluster.List(ctx, &channels, client.InNamespace(cluster.Namespace)); err != nil {
		return err
	}
	channelOf := func(repository *v1.Repository) int {
		return slices.IndexFunc(channels.Items, func(channel v1.Channel) bool {
			return channel.Spec.Preview == nil &&
				channel.Spec.Repository.Namespace == repository.Namespace &&
				channel.Spec.Repository.Name == repository.Name
		})
	}
	if i := channelOf(from); i >= 0 && channelOf(to) < 0 {
		channel := &channels.Items[i]
		channel.Spec.Repository.Namespace, channel.Spec.Repository.Name = to.Namespace, to.Name
		if err := cluster.Update(ctx, channel); err != nil {
			return err
		}
	} else if i >= 0 && from.Spec.DeletionPolicy != v1.Orphan {
		if err := cluster.Delete(ctx, &channels.Items[i]); err != nil {
			return err
		}
	}
	return cluster.Delete(ctx, from)
}
