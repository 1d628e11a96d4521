package timer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/runtime/internal/trigger"
)

const (
	leaseLabel        = "gitfn.dev/timer"
	triggerAnnotation = "gitfn.dev/trigger"
	recordAnnotation  = "gitfn.dev/record"
)

// digest stands for a trigger where its name would be too long.
func digest(key types.NamespacedName) string {
	sum := sha256.Sum256([]byte(key.String()))
	return hex.EncodeToString(sum[:16])
}

// listLeases returns the triggers that have a Lease.
func listLeases(ctx context.Context, cluster *kube.Cluster) ([]types.NamespacedName, error) {
	var list coordinationv1.LeaseList
	err := cluster.List(ctx, &list, client.InNamespace(cluster.Namespace), client.HasLabels{leaseLabel})
	if err != nil {
		return nil, fmt.Errorf("list Leases: %w", err)
	}
	var keys []types.NamespacedName
	for _, lease := range list.Items {
		if namespace, name, ok := strings.Cut(lease.Annotations[triggerAnnotation], "/"); ok {
			keys = append(keys, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return keys, nil
}

// lease is a trigger's Lease as it was read. A write fails if it has changed since.
type lease struct {
	cluster *kube.Cluster
	trigger types.NamespacedName
	object  coordinationv1.Lease
}

// readLease gives the zero record if there is none, or it is damaged. That is
// safe, because such a record has no ticks before now.
func readLease(
	ctx context.Context, cluster *kube.Cluster, name types.NamespacedName,
) (*lease, record, error) {
	l := &lease{cluster: cluster, trigger: name}
	key := types.NamespacedName{Namespace: cluster.Namespace, Name: "timer-" + digest(name)}
	if err := cluster.Get(ctx, key, &l.object); client.IgnoreNotFound(err) != nil {
		return nil, record{}, fmt.Errorf("read its Lease: %w", err)
	}
	l.object.Namespace, l.object.Name = key.Namespace, key.Name
	var r record
	if json.Unmarshal([]byte(l.object.Annotations[recordAnnotation]), &r) != nil {
		r = record{}
	}
	// An earlier format had no open runs. It kept the hold on the last run in the Lease's own
	// fields.
	spec, run := l.object.Spec, r.LastRun
	if spec.HolderIdentity != nil && spec.RenewTime != nil && run != nil && run.Result == running {
		r.Open = []openRun{{
			ID: run.ID, Time: run.Time.Time, Holder: *spec.HolderIdentity, Renewed: spec.RenewTime.Time,
			Progress: trigger.Progress{
				Phase: trigger.Calling, Attempts: int(run.Attempts), Failures: int(run.Attempts),
			},
		}}
	}
	return l, r, nil
}

func (l *lease) exists() bool { return l.object.ResourceVersion != "" }

func (r record) encode() string {
	encoded, _ := json.Marshal(r) // Strings, numbers and times always encode.
	return string(encoded)
}

func (l *lease) write(ctx context.Context, r record) error {
	metav1.SetMetaDataLabel(&l.object.ObjectMeta, leaseLabel, "")
	metav1.SetMetaDataAnnotation(&l.object.ObjectMeta, triggerAnnotation, l.trigger.String())
	metav1.SetMetaDataAnnotation(&l.object.ObjectMeta, recordAnnotation, r.encode())
	l.object.Spec = coordinationv1.LeaseSpec{}
	if l.exists() {
		return l.cluster.Update(ctx, &l.object)
	}
	return l.cluster.Create(ctx, &l.object)
}

func (l *lease) delete(ctx context.Context) error {
	if !l.exists() {
		return nil
	}
	unchanged := client.Preconditions{ResourceVersion: &l.object.ResourceVersion}
	return client.IgnoreNotFound(l.cluster.Delete(ctx, &l.object, unchanged))
}

// lostRace reports whether a write failed because another replica's came first.
func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
