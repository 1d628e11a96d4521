package portkey

import (
	"encoding/hex"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// New returns a random Key.
func New() Key {
	var random [16]byte
	// The kernel neither shortens nor interrupts so small a request. Like crypto/rand, this does not
	// go on without it.
	if _, err := unix.Getrandom(random[:], 0); err != nil {
		panic(os.NewSyscallError("getrandom", err))
	}
	return Key(hex.EncodeToString(random[:]))
}

// Lock makes a TCP socket talk only to those that have the key, at whatever address.
func (k Key) Lock(socket int) error {
	family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return os.NewSyscallError("lock a port", err)
	}
	// An address with a prefix of no bits stands for every peer.
	option := unix.TCPMD5Sig{Flags: unix.TCP_MD5SIG_FLAG_PREFIX}
	option.Addr.Family, option.Keylen = uint16(family), uint16(copy(option.Key[:], k))
	err = unix.SetsockoptTCPMD5Sig(socket, unix.IPPROTO_TCP, unix.TCP_MD5SIG_EXT, &option)
	if family == unix.AF_INET6 {
		// Such a socket has IPv4 peers too, which need a key of their own.
		(*unix.RawSockaddrInet6)(unsafe.Pointer(&option.Addr)).Addr = [16]byte{10: 0xff, 11: 0xff} // ::ffff:0.0.0.0
		err = errors.Join(err, unix.SetsockoptTCPMD5Sig(socket, unix.IPPROTO_TCP, unix.TCP_MD5SIG_EXT, &option))
	}
	return os.NewSyscallError("lock a port", err)
}
