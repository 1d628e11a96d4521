//go:build !linux

package peers

import (
	"errors"
	"net/netip"
)

func peerInode(_, _ netip.AddrPort) (uint32, error) { return 0, errors.ErrUnsupported }
