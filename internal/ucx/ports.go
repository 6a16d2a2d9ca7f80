package ucx

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// UCX's TCP transport accepts any connection, and writes wherever the other end says. It has no setting against that.
// So the worker finds its listening sockets, and has Linux drop the packets of all hosts but the job's.

const portsVariable = "MOESHMEM_UCX_PORTS"

// opening keeps one worker's sockets from being taken for another's.
var opening sync.Mutex

// listeners returns this process's TCP listeners that other hosts could reach.
func listeners() (all []*listener, err error) {
	files, err := os.ReadDir("/proc/self/fd")
	for _, entry := range files {
		file, _ := strconv.Atoi(entry.Name())
		if listens, _ := unix.GetsockoptInt(file, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens != 1 {
			continue
		}
		var address netip.AddrPort
		switch name, _ := unix.Getsockname(file); name := name.(type) {
		case *unix.SockaddrInet4:
			address = netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
		case *unix.SockaddrInet6:
			address = netip.AddrPortFrom(netip.AddrFrom16(name.Addr), uint16(name.Port))
		}
		if address.IsValid() && !address.Addr().IsLoopback() {
			all = append(all, &listener{file: file, address: address})
		}
	}
	return all, err
}

// openClosed makes the worker, with ports that let no host in.
func (w *Worker) openClosed(o Options) error {
	opening.Lock()
	defer opening.Unlock()
	before, beforeErr := listeners()
	if err := w.openWorker(o); err != nil {
		return err
	}
	after, afterErr := listeners()
	address, err := w.Address()
	if err = cmp.Or(err, beforeErr, afterErr); err != nil {
		return err
	}
	// The application may have opened a port meanwhile, but the worker's address has only UCX's.
	for _, l := range after {
		isOld := func(old *listener) bool { return old.address == l.address }
		port := binary.BigEndian.AppendUint16(nil, l.address.Port())
		if !slices.ContainsFunc(before, isOld) && bytes.Contains(address, port) && bytes.Contains(address, l.address.Addr().AsSlice()) {
			w.listeners = append(w.listeners, l)
		}
	}
	w.sources = sourcesOf(w.listeners, o.ListenAt)
	return nil
}

// sourcesOf returns the addresses from which this host may connect. Linux chooses one by its routes,
// and of several devices in one subnet it may take any.
func sourcesOf(listeners []*listener, jobs netip.Addr) (sources []netip.Addr) {
	addresses, _ := net.InterfaceAddrs()
	for _, l := range listeners {
		sources = append(sources, l.address.Addr())
	}
	for _, address := range addresses {
		own, err := netip.ParsePrefix(address.String())
		inSubnet := func(l *listener) bool { return own.Contains(l.address.Addr()) }
		if err == nil && (own.Addr() == jobs.WithZone("") || slices.ContainsFunc(listeners, inSubnet)) {
			sources = append(sources, own.Addr())
		}
	}
	return sorted(sources)
}

func sorted(hosts []netip.Addr) []netip.Addr {
	return slices.Compact(slices.SortedFunc(slices.Values(hosts), netip.Addr.Compare))
}

// Sources returns what a peer's Allow needs to let this worker connect.
func (w *Worker) Sources() []netip.Addr { return w.sources }

// Allow lets only these hosts connect to the worker's TCP ports from now on. Existing connections stay.
func (w *Worker) Allow(hosts []netip.Addr) error {
	switch ports := os.Getenv(portsVariable); ports {
	case "open":
		return nil
	case "", "closed":
	default:
		return fmt.Errorf("%s is %q: use closed or open", portsVariable, ports)
	}
	for _, l := range w.listeners {
		if err := l.allow(sorted(hosts)); err != nil {
			return fmt.Errorf("closing UCX's port %v to hosts outside the job: %w; "+
				"raise net.core.optmem_max, give the process CAP_NET_ADMIN, or set %s=open behind a firewall",
				l.address, err, portsVariable)
		}
	}
	return nil
}
