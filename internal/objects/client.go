package objects

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// API is a Client or a Store. A refusal is a *wire.Error: 400 for an invalid object, 404 for a
// missing one, and 409 if its name or its route is taken, it has changed meanwhile,
// or git manages it.
type API interface {
	Get(ctx context.Context, kind *kinds.Kind, namespace, name string) (Object, error)
	// List covers every namespace if given none.
	List(ctx context.Context, kind *kinds.Kind, namespace string) ([]Object, error)
	// Create and Update set the object's metadata to what was stored.
	Create(ctx context.Context, object Object) error
	// ForceCreate is for many objects in a row. It does not list all routes to see whether
	// the object's is taken; if so, its Ready condition says that.
	ForceCreate(ctx context.Context, object Object) error
	// Update replaces the spec, the labels and the annotations; at the object's
	// resourceVersion, if it has one.
	Update(ctx context.Context, object Object) error
	// Delete refuses an Environment or a Package that is in use, unless forced.
	Delete(ctx context.Context, object Object, force bool) error
}

// Uploader stores archives for the Packages of a namespace.
type Uploader interface {
	Upload(ctx context.Context, namespace string, content io.Reader, size int64) (*v1.Archive, error)
}

// Archive returns one file or a zip as a Package names it: as a literal if it is
// small, and else uploaded.
func Archive(
	ctx context.Context, to Uploader, namespace string, content io.Reader, size int64,
) (*v1.Archive, error) {
	if size == 0 {
		return nil, errors.New("the code is empty")
	} else if size > specs.DefaultLimits().LiteralBytes {
		return to.Upload(ctx, namespace, content, size)
	}
	literal, err := io.ReadAll(content)
	return &v1.Archive{Literal: literal}, err
}

// Client calls the admin listener.
type Client struct{ *wire.Client }

func pathOf(k *kinds.Kind, namespace, name string) string {
	return k.Path + "/" + url.PathEscape(name) + inNamespace(namespace)
}

func inNamespace(namespace string) string { return "?namespace=" + url.QueryEscape(namespace) }

// Get implements API.
func (c Client) Get(ctx context.Context, kind *kinds.Kind, namespace, name string) (Object, error) {
	object := kind.New("", "")
	if err := c.Call(ctx, http.MethodGet, pathOf(kind, namespace, name), nil, object); err != nil {
		return nil, err
	}
	return object, nil
}

// List implements API.
func (c Client) List(ctx context.Context, kind *kinds.Kind, namespace string) ([]Object, error) {
	var items []json.RawMessage
	if err := c.Call(ctx, http.MethodGet, kind.Path+inNamespace(namespace), nil, &items); err != nil {
		return nil, err
	}
	all := make([]Object, len(items))
	for i, item := range items {
		all[i] = kind.New("", "")
		if err := json.Unmarshal(item, all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Create implements API.
func (c Client) Create(ctx context.Context, object Object) error {
	return c.Call(ctx, http.MethodPost, kinds.Of(object).Path, object, metadataOf(object))
}

// ForceCreate implements API.
func (c Client) ForceCreate(ctx context.Context, object Object) error {
	return c.Call(ctx, http.MethodPost, kinds.Of(object).Path+"?force=true", object, metadataOf(object))
}

// Update implements API.
func (c Client) Update(ctx context.Context, object Object) error {
	return c.Call(ctx, http.MethodPut,
		pathOf(kinds.Of(object), object.GetNamespace(), object.GetName()), object,
		metadataOf(object))
}

// Delete implements API.
func (c Client) Delete(ctx context.Context, object Object, force bool) error {
	return c.Call(ctx, http.MethodDelete,
		pathOf(kinds.Of(object), object.GetNamespace(), object.GetName())+"&force="+strconv.FormatBool(force),
		nil, nil)
}

func metadataOf(object Object) *metav1.ObjectMeta {
	return field(object, "ObjectMeta").Addr().Interface().(*metav1.ObjectMeta)
}

const (
	archivePath = "/v1/archive"
	fileField   = "uploadfile"
	sizeHeader  = "X-File-Size"
)

// uploaded is the answer to an upload.
type uploaded struct {
	// ID is the content's SHA-256.
	ID string `json:"id"`
	// Archive is for a Package's source or deployment.
	Archive *v1.Archive `json:"archive"`
}

// Upload implements Uploader.
func (c Client) Upload(ctx context.Context, namespace string, content io.Reader, size int64) (*v1.Archive, error) {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_, _ = form.CreateFormFile(fileField, "archive") // A buffer takes every write.
	head := frame.Len()
	_ = form.Close()
	body := io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), content, bytes.NewReader(frame.Bytes()[head:]))

	transport := wire.WithHeader(
		wire.WithHeader(c.Transport, "Content-Type", form.FormDataContentType()), sizeHeader,
		strconv.FormatInt(size, 10))
	resp, err := (&wire.Client{URL: c.URL, Transport: transport}).Do(ctx, http.MethodPost,
		archivePath+inNamespace(cmp.Or(namespace, metav1.NamespaceDefault)), body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var answer uploaded
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer.Archive, err
}
