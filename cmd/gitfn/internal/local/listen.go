package local

import (
	"errors"
	"fmt"
	"net"
	"os"
)

// Listen opens a TCP listener. Its error names the flag that sets the address.
func Listen(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf(
			"%w; a low port needs CAP_NET_BIND_SERVICE, as in the unit of `gitfn service print`, or choose another address with %s",
			err, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return listener, nil
}

// URLOf returns a URL at which this machine reaches a listener.
func URLOf(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}
