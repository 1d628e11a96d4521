package controlplane

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
)

// selectorKey holds a list's label selector in its context.
type selectorKey struct{}

func (s uncachedStorage) GetList(ctx context.Context, key string, opts storage.ListOptions, list runtime.Object) error {
	if selector := opts.Predicate.Label; selector != nil && !selector.Empty() {
		ctx = context.WithValue(ctx, selectorKey{}, selector)
	}
	return s.Interface.GetList(ctx, key, opts, list)
}

// selectingDecoder speeds up a list with a label selector: of an object that does not match, it
// decodes only the labels. Decoding a whole custom resource takes many times as long, and at a
// start gitfn lists a few objects among thousands.
type selectingDecoder struct{ etcd3.Decoder }

func (d selectingDecoder) DecodeListItem(
	ctx context.Context, data []byte, revision uint64, newItem func() runtime.Object,
) (runtime.Object, error) {
	var head struct {
		Metadata struct{ Labels labels.Set }
	}
	selector, selects := ctx.Value(selectorKey{}).(labels.Selector)
	if !selects || json.Unmarshal(data, &head) != nil || selector.Matches(head.Metadata.Labels) {
		return d.Decoder.DecodeListItem(ctx, data, revision, newItem)
	}
	// The store applies the same selector to this stand-in, and drops it.
	item := newItem()
	return item, meta.NewAccessor().SetLabels(item, head.Metadata.Labels)
}
