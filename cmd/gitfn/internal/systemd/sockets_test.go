package systemd

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// socketAt is a listener of which only the address is used.
type socketAt struct {
	net.Listener
	address string
}

func (s socketAt) Addr() net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(s.address)) }

func TestSocketsGoToTheirFlags(t *testing.T) {
	for name, tc := range map[string]struct{ listen, sockets, want string }{
		"none":             {"", "", "- -"},
		"by address":       {"", "127.0.0.1:8889 127.0.0.1:8888", "127.0.0.1:8888 127.0.0.1:8889"},
		"one port for two": {"192.0.2.1:8889", "127.0.0.1:8889 192.0.2.1:8889", "192.0.2.1:8889 127.0.0.1:8889"},
		"by port":          {":81", "127.0.0.1:5 127.0.0.1:81", "127.0.0.1:81 127.0.0.1:5"},
		"in order":         {"", "[::]:80 127.0.0.1:81", "[::]:80 127.0.0.1:81"},
		"only some":        {"", "127.0.0.1:8889", "- 127.0.0.1:8889"},
		"a stale unit":     {":81", "[::]:80 127.0.0.1:8889", "refused"},
		"no public admin":  {"", "0.0.0.0:8888 [::]:8888", "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			addresses := []Address{
				{Flag: "--listen", Value: "127.0.0.1:8888"},
				{Flag: "--admin-listen", Value: "127.0.0.1:8889", Private: true},
			}
			if tc.listen != "" {
				addresses[0].Value, addresses[0].Given = tc.listen, true
			}
			var sockets []net.Listener
			for address := range strings.FieldsSeq(tc.sockets) {
				sockets = append(sockets, socketAt{address: address})
			}
			got := []string{"refused"}
			if matched, err := Match(sockets, addresses); err == nil {
				got = []string{"-", "-"}
				for i, address := range addresses {
					if socket := matched[address.Flag]; socket != nil {
						got[i] = socket.Addr().String()
					}
				}
			}
			if d := cmp.Diff(strings.Fields(tc.want), got); d != "" {
				t.Errorf("sockets (-want +got):\n%s", d)
			}
		})
	}
}
