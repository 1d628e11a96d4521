package sidecar

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ClosePort makes a TCP port of this network namespace unreachable from outside it,
// for as long as the namespace lasts. It needs CAP_NET_ADMIN.
//
// It adds a routing rule that discards what is sent from the port, so that no handshake
// completes. Packets to the pod's own addresses meet the kernel's rule 0 first, and
// pass. Unlike iptables, this needs no program in the image and no kernel module.
func ClosePort(port uint16) error {
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		rule := netlink.NewRule()
		rule.Family, rule.Priority, rule.Type = family, 1, unix.FR_ACT_BLACKHOLE
		rule.IPProto, rule.Sport = unix.IPPROTO_TCP, netlink.NewRulePortRange(port, port)
		err := netlink.RuleAdd(rule)
		lacksIPv6 := family == unix.AF_INET6 && errors.Is(err, unix.EAFNOSUPPORT)
		if err != nil && !lacksIPv6 && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("close port %d to other pods: %w", port, err)
		}
	}
	return nil
}
