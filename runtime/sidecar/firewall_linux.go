package sidecar

import (
	"errors"
	"fmt"
	"slices"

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
		err := discardFrom(family, port)
		lacksIPv6 := family == unix.AF_INET6 && errors.Is(err, unix.EAFNOSUPPORT)
		if err != nil && !lacksIPv6 {
			return fmt.Errorf("close port %d to other pods: %w", port, err)
		}
	}
	return nil
}

func discardFrom(family int, port uint16) error {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Type = family, 1, unix.FR_ACT_BLACKHOLE
	rule.IPProto, rule.Sport = unix.IPPROTO_TCP, netlink.NewRulePortRange(port, port)
	if err := netlink.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	// Linux before 4.17 ignores the port without a word, and would discard everything.
	rules, err := netlink.RuleList(family)
	hasPort := func(kept netlink.Rule) bool { return kept.Priority == rule.Priority && kept.Sport != nil }
	if !slices.ContainsFunc(rules, hasPort) {
		return errors.Join(
			errors.New("the kernel has no routing rules for ports"), err, netlink.RuleDel(rule))
	}
	return nil
}
