package wire

import (
	"context"
	"net"
	"sync"
)

// pipeListener hands out one end of a net.Pipe for each dial. gRPC's bufconn
// will not do: a read deadline that net/http has just cleared can still fire
// there, and fail the next request on the connection.
type pipeListener struct {
	dialled chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{dialled: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) client(token string) *Client {
	return &Client{URL: "http://gitfn", Transport: WithHeader(newTransport(l.dial), TokenHeader, token)}
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.dialled <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.dialled:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "gitfn"} }
