package watcher

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
)

// A position is kept in a Lease, since the right to write ConfigMaps in gitfn's
// namespace would be the right to change its settings.
const (
	leaseLabel         = "gitfn.dev/watch"
	triggerAnnotation  = "gitfn.dev/trigger"
	positionAnnotation = "gitfn.dev/position"

	// maxPositionBytes is a little below the API server's limit on annotations.
	maxPositionBytes = 250 << 10
	// savedBytesPerSecond spaces out the saves of a large position.
	savedBytesPerSecond = 25 << 10
)

var errPositionTooLarge = fmt.Errorf("events get through, but a restart would repeat many: the "+
	"position is over its limit of %d KiB, or about 5,000 objects; narrow labelSelector",
	maxPositionBytes>>10)

// position records which events a trigger's function has had, so that a restart can go on from
// there.
type position struct {
	// Kind is as kind.plural gives it.
	Kind     string `json:"kind"`
	Selector string `json:"selector,omitempty"`
	// Version is the resourceVersion up to which all is delivered. Without one, the objects must
	// be listed.
	Version string `json:"version,omitempty"`
	// Objects is keyed by name.
	Objects map[string]mark `json:"objects"`
}

// mark is the last event of an object. That of a deletion has no UID.
type mark struct {
	UID     types.UID `json:"u,omitempty"`
	Version string    `json:"v"`
}

func (m mark) exists() bool { return m.UID != "" }

// newer reports whether the resourceVersion a is known to come after b.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

func (p position) encode() string {
	var text strings.Builder
	encoder := base64.NewEncoder(base64.StdEncoding, &text)
	zipper := gzip.NewWriter(encoder)
	// Strings always encode, into memory.
	_, _, _ = json.NewEncoder(zipper).Encode(p), zipper.Close(), encoder.Close()
	return text.String()
}

// decodePosition gives the zero position for a damaged one, so that the trigger starts over.
func decodePosition(text string) (p position) {
	unzipper, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil || json.NewDecoder(unzipper).Decode(&p) != nil || p.Objects == nil {
		return position{}
	}
	return p
}

func leaseOf(cluster *kube.Cluster, trigger types.NamespacedName) *coordinationv1.Lease {
	sum := sha256.Sum256([]byte(trigger.String()))
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cluster.Namespace, Name: "watch-" + hex.EncodeToString(sum[:16]),
		},
	}
}

// listPositions returns the triggers that have one.
func listPositions(ctx context.Context, cluster *kube.Cluster) (triggers []types.NamespacedName, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	var list coordinationv1.LeaseList
	err = cluster.List(ctx, &list, client.InNamespace(cluster.Namespace), client.HasLabels{leaseLabel})
	if err != nil {
		return nil, fmt.Errorf("list Leases: %w", err)
	}
	for _, lease := range list.Items {
		if namespace, name, ok := strings.Cut(lease.Annotations[triggerAnnotation], "/"); ok {
			triggers = append(triggers, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return triggers, nil
}

// readPosition gives the zero position if there is none.
func readPosition(
	ctx context.Context, cluster *kube.Cluster, trigger types.NamespacedName,
) (position, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	lease := leaseOf(cluster, trigger)
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(lease), lease); client.IgnoreNotFound(err) != nil {
		return position{}, fmt.Errorf("cannot read the position: %w", err)
	}
	return decodePosition(lease.Annotations[positionAnnotation]), nil
}

// writePosition needs no precondition: the late write of an old leader repeats events, but skips
// none.
func writePosition(
	ctx context.Context, cluster *kube.Cluster, trigger types.NamespacedName, encoded string,
) error {
	if len(encoded) > maxPositionBytes {
		return errPositionTooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, maxPause) // A shutdown waits for this.
	defer cancel()
	lease := leaseOf(cluster, trigger)
	lease.Labels = map[string]string{leaseLabel: ""}
	lease.Annotations = map[string]string{triggerAnnotation: trigger.String(), positionAnnotation: encoded}
	err := cluster.Patch(ctx, lease.DeepCopy(), client.Merge)
	if apierrors.IsNotFound(err) {
		err = cluster.Create(ctx, lease)
	}
	if err != nil {
		return fmt.Errorf("cannot save the position, so a restart would repeat events: %w", err)
	}
	return nil
}

func deletePosition(ctx context.Context, cluster *kube.Cluster, trigger types.NamespacedName) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	return client.IgnoreNotFound(cluster.Delete(ctx, leaseOf(cluster, trigger)))
}
