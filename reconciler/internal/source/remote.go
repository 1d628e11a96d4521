package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"gitfn.dev/gitfn/internal/grants"
)

const (
	service = "git-upload-pack"
	// idleTimeout is how long a server may be silent.
	idleTimeout = 30 * time.Second
)

// remote is a server, and the means to log in to it.
type remote struct {
	Access
	address address
	account
	bearerToken     string
	onlyCredentials bool
	idleTimeout     time.Duration
	// helped is what the user's credential helper last gave.
	helped atomic.Pointer[account]
	// transport keeps HTTP connections between polls. The first one makes it.
	transport atomic.Pointer[http.Transport]
}

func newRemote(a address, access Access, onlyCredentials bool) *remote {
	value := func(key string) string { return Value(access.Credentials, key) }
	return &remote{
		Access: access, address: a, onlyCredentials: onlyCredentials, idleTimeout: idleTimeout,
		account:     account{cmp.Or(value("username"), a.user), cmp.Or(value("password"), a.password)},
		bearerToken: value("bearerToken"),
	}
}

// connection leads to git-upload-pack, until the context that dialled it ends.
type connection struct {
	// refs is what the server says first.
	refs io.Reader
	// hungUp says why refs was empty.
	hungUp func() error
	// ask sends the one request, and returns the answer.
	ask func(request []byte) (io.Reader, error)
	// hangUp says that no request will come.
	hangUp func()
}

func (r *remote) dial(ctx context.Context) (*connection, error) {
	switch r.address.scheme {
	case "ssh":
		return r.dialSSH(ctx)
	case "git":
		return r.dialDaemon(ctx)
	}
	return r.dialHTTP(ctx)
}

func (r *remote) dialDaemon(ctx context.Context) (*connection, error) {
	conn, err := r.dialTCP(ctx, net.JoinHostPort(r.address.host, cmp.Or(r.address.port, "9418")))
	if err != nil {
		return nil, err
	}
	hello := packp.GitProtoRequest{
		RequestCommand: service, Pathname: r.address.path, Host: r.address.url.Host,
	}
	return streamConnection(conn, conn), hello.Encode(conn)
}

// dialUntilDone returns a connection that is closed when ctx ends.
func dialUntilDone(ctx context.Context, dialer grants.Dialer, network, address string) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
	}
	return conn, err
}

var errHungUp = errors.New("the server closed the connection")

func streamConnection(from io.Reader, to io.Writer) *connection {
	return &connection{
		refs:   from,
		hungUp: func() error { return errHungUp },
		ask: func(request []byte) (io.Reader, error) {
			_, err := to.Write(request)
			return from, err
		},
		// Without this, the server logs an error for each poll.
		hangUp: func() { _, _ = to.Write(pktline.FlushPkt) },
	}
}

func (r *remote) notARepository(answer string) error {
	return advise("%s is not a git repository, or is hidden from these credentials (%s); "+
		"check the URL and the access rights", r.address.name, r.quotable(answer))
}

// quotable is Quotable, with the credentials from the URL and the helper too.
func (r *remote) quotable(text string) string {
	var secrets []string
	for _, login := range []*account{&r.account, r.helped.Load()} {
		if login == nil {
			continue
		}
		secret := login.password
		if secret == "" && r.address.scheme != "ssh" {
			secret = login.username
		}
		if secret != "" {
			secrets = append(secrets, secret, basic(cmp.Or(login.username, "git"), login.password))
		}
	}
	return r.Quotable(text, secrets...)
}
