package ucx

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAListenerLetsInOnlyItsHosts(t *testing.T) {
	for own, others := range map[string][]string{"127.0.0.1": {"127.0.0.2", "::1"}, "::1": {"::2", "1::1", "0:0:1::1", "::1:0:1", "0.0.0.1"}} {
		// With the second, the listener uses signatures even if it could have a filter.
		for _, signed := range []map[netip.Prefix]bool{nil, {}} {
			var plain net.ListenConfig
			plain.SetMultipathTCP(false)
			server, err := plain.Listen(t.Context(), "tcp", net.JoinHostPort(own, "0"))
			if err != nil && own == "::1" {
				continue // the host has no IPv6
			}
			require.NoError(t, err)
			t.Cleanup(func() { _ = server.Close() })
			raw, err := server.(*net.TCPListener).SyscallConn()
			require.NoError(t, err)
			l := listener{address: netip.MustParseAddrPort(server.Addr().String()), signed: signed}
			require.NoError(t, raw.Control(func(file uintptr) { l.file = int(file) }))
			connects := func(wait time.Duration, texts ...string) bool {
				var hosts []netip.Addr
				for _, text := range texts {
					hosts = append(hosts, netip.MustParseAddr(text))
				}
				require.NoError(t, l.allow(hosts))
				conn, err := net.DialTimeout("tcp", server.Addr().String(), wait)
				return err == nil && conn.Close() == nil
			}
			require.False(t, connects(100*time.Millisecond), own)
			require.True(t, connects(time.Minute, append(others, own)...), own)
			require.False(t, connects(100*time.Millisecond, others...), own)
		}
	}
}

func TestTheRangesCoverEveryOtherAddressOnce(t *testing.T) {
	whole, random := netip.MustParsePrefix("10.0.0.0/22"), rand.New(rand.NewPCG(1, 2))
	var hosts []netip.Addr
	for range 20 {
		ranges := rangesWithout(hosts, whole)
		for address := whole.Addr(); whole.Contains(address); address = address.Next() {
			covering := slices.DeleteFunc(slices.Clone(ranges), func(r netip.Prefix) bool { return !r.Contains(address) })
			require.Len(t, covering, map[bool]int{false: 1}[slices.Contains(hosts, address)], address)
		}
		hosts = append(hosts, netip.AddrFrom4([4]byte{10, 0, byte(random.IntN(4)), byte(random.IntN(256))}))
	}
}
