package peers

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// socketID is the kernel's struct inet_diag_sockid. Ports are in the network's byte order.
type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

// question is a netlink message with a struct inet_diag_req_v2.
type question struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	Socket                 socketID
}

// answer is a netlink message with a struct inet_diag_msg.
type answer struct {
	Header unix.NlMsghdr
	_      [4]uint8
	_      socketID
	_      [4]uint32
	Inode  uint32
}

// peerInode asks the kernel for the socket at the other end of an IPv4 connection.
func peerInode(local, remote netip.AddrPort) (uint32, error) {
	const everything = ^uint32(0)
	q := question{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: everything}
	q.Header = unix.NlMsghdr{Len: uint32(binary.Size(q)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	q.Socket.Cookie = [2]uint32{everything, everything}
	binary.BigEndian.PutUint16(q.Socket.SourcePort[:], remote.Port())
	binary.BigEndian.PutUint16(q.Socket.DestinationPort[:], local.Port())
	copy(q.Socket.Source[:], remote.Addr().Unmap().AsSlice())
	copy(q.Socket.Destination[:], local.Addr().Unmap().AsSlice())
	request, err := binary.Append(nil, binary.NativeEndian, q)
	if err != nil {
		return 0, err
	}

	kind := unix.SOCK_DGRAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	kernel, err := unix.Socket(unix.AF_NETLINK, kind, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(kernel)
	if _, err := unix.Write(kernel, request); err != nil {
		return 0, err
	}
	reply := make([]byte, 1024) // The kernel has answered by the time that the write returns.
	if _, err := unix.Read(kernel, reply); err != nil {
		return 0, err
	}
	var a answer
	_, err = binary.Decode(reply, binary.NativeEndian, &a)
	if err != nil || a.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return 0, errors.New("the kernel knows no such connection")
	}
	return a.Inode, nil
}
