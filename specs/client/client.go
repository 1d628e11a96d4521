// Package client is a typed Go client for the gitfn.dev/v1 kinds. It works
// against a cluster, and against the kubeconfig that `gitfn up` writes.
//
//	c, err := client.New(config)
//	...
//	hello, err := c.Functions("default").Get(ctx, "hello", metav1.GetOptions{})
//
// A Client is safe for concurrent use.
package client

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	v1 "gitfn.dev/gitfn/specs/v1"
)

// Resource reads and writes one kind T, whose list is L, in one namespace. With
// the namespace "", List and Watch cover them all.
type Resource[T, L any] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*T, error)
	List(ctx context.Context, opts metav1.ListOptions) (*L, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
	Create(ctx context.Context, object *T, opts metav1.CreateOptions) (*T, error)
	Update(ctx context.Context, object *T, opts metav1.UpdateOptions) (*T, error)
	// UpdateStatus is for the kinds that users write. A FunctionVersion, a
	// Release or a Channel has no status subresource: Update writes all of it.
	UpdateStatus(ctx context.Context, object *T, opts metav1.UpdateOptions) (*T, error)
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte,
		opts metav1.PatchOptions, subresources ...string) (*T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// Client gives a Resource for each kind.
type Client struct {
	rest       rest.Interface
	parameters runtime.ParameterCodec
}

// New returns a Client. It makes no request. Unless config sets QPS, client-go's
// limit of five requests a second applies.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", new(v1.GroupVersion)
	// Custom resources have no protobuf form, whatever config prefers.
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	restClient, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{rest: restClient, parameters: runtime.NewParameterCodec(scheme)}, nil
}

// Repositories returns the Repositories of a namespace.
func (c *Client) Repositories(namespace string) Resource[v1.Repository, v1.RepositoryList] {
	return resource[v1.Repository, v1.RepositoryList](c, "repositories", namespace)
}

// Environments returns the Environments of a namespace.
func (c *Client) Environments(namespace string) Resource[v1.Environment, v1.EnvironmentList] {
	return resource[v1.Environment, v1.EnvironmentList](c, "environments", namespace)
}

// Packages returns the Packages of a namespace.
func (c *Client) Packages(namespace string) Resource[v1.Package, v1.PackageList] {
	return resource[v1.Package, v1.PackageList](c, "packages", namespace)
}

// Functions returns the Functions of a namespace.
func (c *Client) Functions(namespace string) Resource[v1.Function, v1.FunctionList] {
	return resource[v1.Function, v1.FunctionList](c, "functions", namespace)
}

// HTTPTriggers returns the HTTPTriggers of a namespace.
func (c *Client) HTTPTriggers(namespace string) Resource[v1.HTTPTrigger, v1.HTTPTriggerList] {
	return resource[v1.HTTPTrigger, v1.HTTPTriggerList](c, "httptriggers", namespace)
}

// TimeTriggers returns the TimeTriggers of a namespace.
func (c *Client) TimeTriggers(namespace string) Resource[v1.TimeTrigger, v1.TimeTriggerList] {
	return resource[v1.TimeTrigger, v1.TimeTriggerList](c, "timetriggers", namespace)
}

// KubernetesWatchTriggers returns the KubernetesWatchTriggers of a namespace.
func (c *Client) KubernetesWatchTriggers(
	namespace string,
) Resource[v1.KubernetesWatchTrigger, v1.KubernetesWatchTriggerList] {
	return resource[v1.KubernetesWatchTrigger, v1.KubernetesWatchTriggerList](c,
		"kuberneteswatchtriggers", namespace)
}

// MessageQueueTriggers returns the MessageQueueTriggers of a namespace.
func (c *Client) MessageQueueTriggers(
	namespace string,
) Resource[v1.MessageQueueTrigger, v1.MessageQueueTriggerList] {
	return resource[v1.MessageQueueTrigger, v1.MessageQueueTriggerList](c, "messagequeuetriggers", namespace)
}

// FunctionVersions returns the FunctionVersions of a namespace.
func (c *Client) FunctionVersions(namespace string) Resource[v1.FunctionVersion, v1.FunctionVersionList] {
	return resource[v1.FunctionVersion, v1.FunctionVersionList](c, "functionversions", namespace)
}

// Releases returns the Releases of a namespace.
func (c *Client) Releases(namespace string) Resource[v1.Release, v1.ReleaseList] {
	return resource[v1.Release, v1.ReleaseList](c, "releases", namespace)
}

// Channels returns the Channels of a namespace.
func (c *Client) Channels(namespace string) Resource[v1.Channel, v1.ChannelList] {
	return resource[v1.Channel, v1.ChannelList](c, "channels", namespace)
}

type object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

type list[L any] interface {
	*L
	runtime.Object
}

func resource[T, L any, PT object[T], PL list[L]](
	c *Client, plural, namespace string,
) *gentype.ClientWithList[PT, PL] {
	return gentype.NewClientWithList(plural, c.rest, c.parameters, namespace,
		func() PT { return new(T) }, func() PL { return new(L) })
}
