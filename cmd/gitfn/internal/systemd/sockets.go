package systemd

import (
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/activation"
)

// Sockets returns the listeners that systemd has passed to this process, if any.
// From then on, a child process inherits neither them nor the variables that describe them.
func Sockets() ([]net.Listener, error) {
	files := activation.Files(true)
	_ = os.Unsetenv("LISTEN_PIDFDID") // Newer systemd sets it too. The name is valid, so this cannot fail.
	var sockets []net.Listener
	for _, file := range files {
		socket, err := net.FileListener(file)
		_ = file.Close() // The listener has its own copy.
		if _, isTCP := socket.(*net.TCPListener); err != nil || !isTCP {
			return nil, fmt.Errorf(
				"systemd passed %s, which is no TCP listener; use the unit of `gitfn service print --socket`",
				file.Name())
		}
		sockets = append(sockets, socket)
	}
	return sockets, nil
}

// Address is where one flag says to listen.
type Address struct {
	Flag, Value string
	// Given says that Value is not just the flag's default.
	Given bool
	// Private keeps the listener on loopback, unless Value names another address.
	Private bool
}

func (a Address) resolve() (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", a.Value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.Flag, err)
	}
	return resolved, nil
}

func isWildcard(ip net.IP) bool { return ip == nil || ip.IsUnspecified() }

// Match returns the socket for each flag that has one. A socket goes to the flag with its
// address, or else its port. The rest go, in order, to the flags that name no port.
func Match(sockets []net.Listener, addresses []Address) (map[string]net.Listener, error) {
	matched := map[string]net.Listener{}
	left := slices.Clone(sockets)
	for _, fits := range []func(a Address, want, got *net.TCPAddr) bool{sameAddress, samePort, anyPort} {
		for _, address := range addresses {
			if len(left) == 0 || matched[address.Flag] != nil {
				continue
			}
			want, err := address.resolve()
			if err != nil {
				return nil, err
			}
			i := slices.IndexFunc(left, func(socket net.Listener) bool {
				return fits(address, want, socket.Addr().(*net.TCPAddr))
			})
			if i >= 0 {
				matched[address.Flag] = left[i]
				left = slices.Delete(left, i, i+1)
			}
		}
	}
	if len(left) > 0 {
		return nil, fmt.Errorf("systemd passed a socket on %s, which no flag asks for; "+
			"print the socket unit with the same flags as the service, and restart both", left[0].Addr())
	}
	return matched, nil
}

func sameAddress(_ Address, want, got *net.TCPAddr) bool {
	return want.Port == got.Port && (want.IP.Equal(got.IP) || isWildcard(want.IP) && isWildcard(got.IP))
}

func samePort(a Address, want, got *net.TCPAddr) bool {
	return want.Port == got.Port && (!a.Private || got.IP.IsLoopback())
}

func anyPort(a Address, want, got *net.TCPAddr) bool {
	return (!a.Given || want.Port == 0) && (!a.Private || got.IP.IsLoopback())
}
