package objects

import (
	"context"
	"crypto/rand"
	"io"
	"time"

	"gitfn.dev/gitfn/internal/wire"
	"gitfn.dev/gitfn/specs/kinds"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// ticketScheme is the Authorization of one upload, for a user with no token to show, as with
// a client certificate. The user proves the right to create Packages by creating one
// whose name is the hash of a secret, and sends the secret. The server deletes that Package.
const ticketScheme = "Ticket"

func ticketPackage(namespace, secret string) *v1.Package {
	pkg := kinds.Package.New(namespace, "upload-"+v1.ChecksumOf([]byte(secret)).Sum[:48]).(*v1.Package)
	pkg.Spec = v1.PackageSpec{
		Environment: "upload",
		Deployment:  &v1.Archive{Literal: []byte("A ticket for one upload. It is safe to delete.")},
	}
	return pkg
}

// Tickets uploads with the rights of a Store's user, whose credentials gitfn never sees.
type Tickets struct {
	Store *Store
	// Dial returns a client of the admin listener that sends no credentials.
	Dial func(context.Context) (*wire.Client, error)
}

// Upload implements Uploader.
func (t Tickets) Upload(ctx context.Context, namespace string, content io.Reader, size int64) (*v1.Archive, error) {
	listener, err := t.Dial(ctx)
	if err != nil {
		return nil, err
	}
	secret := rand.Text()
	ticket := ticketPackage(namespace, secret)
	if err := t.Store.kube.Create(ctx, ticket); err != nil {
		return nil, refusal(err)
	}
	transport := wire.WithHeader(listener.Transport, "Authorization", ticketScheme+" "+secret)
	archive, err := Client{&wire.Client{URL: listener.URL, Transport: transport}}.Upload(ctx,
		namespace, content, size)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = t.Store.kube.Delete(ctx, ticket) // The server may have deleted it already.
	}
	return archive, err
}
