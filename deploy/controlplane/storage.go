package controlplane

import (
	"context"
	"path"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"
)

const keyRoot = "/registry"

func keyPrefix(resource schema.GroupResource) string {
	return path.Join("/", resource.Group, resource.Resource)
}

// storageOptions keeps resources in etcd, in the form that codec writes.
//
// There is no watch cache. With etcd in the same process and about one watch of
// each kind, it would only hold every object once more, and answer 429 while it filled.
type storageOptions struct {
	etcd  *etcd
	codec runtime.Codec
}

func (o storageOptions) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	return generic.RESTOptions{
		StorageConfig:           storagebackend.NewDefaultConfig(keyRoot, o.codec).ForResource(resource),
		ResourcePrefix:          keyPrefix(resource),
		Decorator:               o.open,
		DeleteCollectionWorkers: 8,
	}, nil
}

func (o storageOptions) open(
	config *storagebackend.ConfigForResource, prefix string, _ func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, _ storage.AttrFunc, _ storage.IndexerFuncs, _ *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	versioner := storage.APIObjectVersioner{}
	decoder := selectingDecoder{etcd3.NewDefaultDecoder(config.Codec, versioner)}
	store, err := etcd3.New(o.etcd.client, nil, config.Codec, newObject, newList,
		config.Prefix, prefix, config.GroupResource,
		identity.NewEncryptCheckTransformer(), config.LeaseManagerConfig, decoder, versioner)
	if err != nil {
		return nil, nil, err
	}
	open, closed := context.WithCancel(context.Background())
	return uncachedStorage{store, open}, func() { closed(); store.Close() }, nil
}

// uncachedStorage does the two jobs of the watch cache that clients rely on. It sends bookmarks
// to the watches that ask for them, and ends watches when their CRD is changed or deleted.
type uncachedStorage struct {
	storage.Interface
	open context.Context
}

func (s uncachedStorage) Watch(ctx context.Context, key string, opts storage.ListOptions) (watch.Interface, error) {
	opts.ProgressNotify = opts.Predicate.AllowWatchBookmarks
	stream, err := s.Interface.Watch(ctx, key, opts)
	if err == nil {
		forget := context.AfterFunc(s.open, stream.Stop)
		context.AfterFunc(ctx, func() { forget() })
	}
	return stream, err
}
