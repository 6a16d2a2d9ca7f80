package ucx

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// listener is a listening TCP socket.
type listener struct {
	file    int
	address netip.AddrPort
	signed  map[netip.Prefix]bool // the ranges whose packets need a signature
}

// allow has Linux drop the connection attempts of all other hosts. A filter holds more
// addresses than signatures do, but recent kernels keep it for those with CAP_NET_ADMIN.
func (l *listener) allow(hosts []netip.Addr) error {
	if l.signed != nil {
		return l.demandSignatures(hosts)
	}
	err := l.attachFilter(hosts)
	if errors.Is(err, unix.EPERM) {
		l.signed = map[netip.Prefix]bool{}
		return l.demandSignatures(hosts)
	}
	return err
}

// attachFilter attaches a classic BPF program that compares each packet's source with the hosts, a word at a time.
func (l *listener) attachFilter(hosts []netip.Addr) error {
	const (
		load, ifEqual, end = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		ipHeader           = 1<<32 - 0x100000 // SKF_NET_OFF
		wholePacket        = 1<<32 - 1
	)
	words, source := 1, uint32(ipHeader+12)
	if l.address.Addr().Is6() {
		words, source = 4, ipHeader+8
	}
	program := []unix.SockFilter{{Code: load, K: source}}
	for _, host := range hosts {
		if host.BitLen() != 32*words {
			continue
		}
		for i := range words {
			if words > 1 {
				program = append(program, unix.SockFilter{Code: load, K: source + uint32(4*i)})
			}
			toNextHost := uint8(2*(words-i) - 1)
			program = append(program, unix.SockFilter{Code: ifEqual, K: binary.BigEndian.Uint32(host.AsSlice()[4*i:]), Jf: toNextHost})
		}
		program = append(program, unix.SockFilter{Code: end, K: wholePacket})
	}
	if program = append(program, unix.SockFilter{Code: end}); len(program) > unix.BPF_MAXINSNS {
		return fmt.Errorf("%d addresses are too many for a socket filter, so name fewer devices in UCX_NET_DEVICES", len(hosts))
	}
	return unix.SetsockoptSockFprog(l.file, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}

// demandSignatures gives every range without one of the hosts a TCP-MD5 key (RFC 2385) that nobody knows.
func (l *listener) demandSignatures(hosts []netip.Addr) error {
	ranges := rangesWithout(hosts, netip.PrefixFrom(l.address.Addr(), 0).Masked())
	// The new keys come first, so that no outsider is ever without one.
	for _, r := range ranges {
		if !l.signed[r] {
			if err := l.setKey(r, rand.Text()); err != nil {
				return err
			}
			l.signed[r] = true
		}
	}
	for r := range l.signed {
		if !slices.Contains(ranges, r) {
			if err := l.setKey(r, ""); err != nil {
				return err
			}
			delete(l.signed, r)
		}
	}
	return nil
}

// rangesWithout returns the fewest prefixes that cover all of whole but the hosts.
func rangesWithout(hosts []netip.Addr, whole netip.Prefix) []netip.Prefix {
	switch {
	case !slices.ContainsFunc(hosts, whole.Contains):
		return []netip.Prefix{whole}
	case whole.IsSingleIP():
		return nil
	}
	bits, octets := whole.Bits(), whole.Addr().AsSlice()
	octets[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(octets)
	return append(rangesWithout(hosts, netip.PrefixFrom(whole.Addr(), bits+1)), rangesWithout(hosts, netip.PrefixFrom(upper, bits+1))...)
}

// setKey removes a range's key if the new one is empty.
func (l *listener) setKey(r netip.Prefix, key string) error {
	option := unix.TCPMD5Sig{Flags: unix.TCP_MD5SIG_FLAG_PREFIX, Prefixlen: uint8(r.Bits()), Keylen: uint16(len(key))}
	copy(option.Key[:], key)
	// The address follows the port and, in IPv6, the flow label.
	family, at := uint16(unix.AF_INET), 2
	if r.Addr().Is6() {
		family, at = unix.AF_INET6, 6
	}
	option.Addr.Family = family
	copy(option.Addr.Data[at:], r.Addr().AsSlice())
	return unix.SetsockoptTCPMD5Sig(l.file, unix.IPPROTO_TCP, unix.TCP_MD5SIG_EXT, &option)
}
