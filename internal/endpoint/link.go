package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// Path is what carries a link's long transfers.
type Path uint8

// The paths.
const (
	Stores     Path = iota // the PE's own loads and stores, whatever the length
	CopyEngine             // packets from the threshold up, and stores below it
	Network                // packets, whatever the length
)

// QueueKind is what reads a link's ring.
type QueueKind uint8

// The kinds of queue.
const (
	NoQueue       QueueKind = iota
	ProxyQueue              // a thread or a process of ours
	HardwareQueue           // the copy engine itself
)

// Atomics says whether atomic operations over a link are atomic.
type Atomics uint8

// What is known of a link's atomics.
const (
	NativeAtomics   Atomics = iota // a remote link has them too, as the peer's own device does the operation
	UnprovenAtomics                // callers may use them, but the runtime's kernels do without them
	NoAtomics                      // an add could lose another GPU's update
)

// Never is the threshold or crossover that no length reaches.
const Never = math.MaxInt64

// Link says how one PE's bytes reach another PE, or itself. kernels/include/moeshmem/link.h has
// the same rule for kernels. Links do not change once job.Open has returned.
type Link struct {
	Path    Path
	Queue   QueueKind
	Atomics Atomics
	// Threshold is the shortest put that becomes packets.
	Threshold int64
	// Crossover is the shortest segment of rows that is worth packing and sending as packets. It is at least Threshold.
	Crossover int64
	// ShareCrossover is the same for one PE's share of a collective, which needs no packing. If it is 0, Threshold decides.
	ShareCrossover int64
	// Figures are zero unless the crossovers come from measuring.
	Figures
}

// Figures are what Measure finds of a link. Rates are bytes a second, beyond the cost of a short transfer.
type Figures struct {
	// Latency is how much longer a short put takes as packets than as stores.
	Latency    time.Duration
	PacketRate float64
	StoreRate  float64
	// PackRate is that of the PE's own copy from its heap to staging.
	PackRate float64
}

// UsesPackets says whether a put or a get of this length becomes packets.
func (l *Link) UsesPackets(bytes int64) bool { return l.Path != Stores && bytes >= l.Threshold }

// PacksSegment says whether a caller that could store these bytes where they belong should send them as packets.
func (l *Link) PacksSegment(bytes int64) bool { return l.Crossover != Never && bytes >= l.Crossover }

// LeastShare is the shortest share of a collective that is sent as packets, if so many leave together.
func (l *Link) LeastShare(shares int) int64 {
	return max(l.Threshold, CrossoverOfSeveral(l.ShareCrossover, shares))
}

// CrossoverOfSeveral turns the crossover of a lone transfer into that of each of several that leave at once. They
// share most of the latency: in the proxy's batch, each further copy adds about a quarter of it.
func CrossoverOfSeveral(lone int64, transfers int) int64 {
	if n := int64(max(transfers, 1)); lone != Never {
		return lone * (n + 3) / (4 * n)
	}
	return Never
}

// UseStores takes the link's queue away.
func (l *Link) UseStores() { *l = Link{Atomics: l.Atomics, Threshold: Never, Crossover: Never} }

// LinkTable has a PE's links, and the state of those that cross the network.
type LinkTable struct {
	Links     []Link       // by PE
	Network   NetworkProxy // nil on one machine
	ListenAt  string       // this host's IP address on the job's network, if that is known
	Threshold int64        // the job's setting, which links with a copy engine take

	addressMu sync.Mutex
	addresses [][]byte // by PE

	remoteRings  []*netproxy.Ring // by PE; those of near PEs are not used
	proxyFailure atomic.Pointer[error]
}

// Address returns what a network proxy needs to connect to the process that has a place.
func (t *LinkTable) Address(pe int) []byte {
	t.addressMu.Lock()
	defer t.addressMu.Unlock()
	return t.addresses[pe]
}

// SetAddress sets that.
func (t *LinkTable) SetAddress(pe int, address []byte) {
	t.addressMu.Lock()
	defer t.addressMu.Unlock()
	t.addresses[pe] = address
}

// LeastCrossover is the shortest segment that any link within the PE's machine packs, or Never.
func (p *PE) LeastCrossover() int64 {
	return slices.MinFunc(p.localLinks(), func(a, b Link) int { return cmp.Compare(a.Crossover, b.Crossover) }).Crossover
}

// localLinks returns the links to the PEs of this machine.
func (p *PE) localLinks() []Link { return p.Links[p.Home.First:][:p.Home.Count] }

// hasCopyEngine says whether any link within the machine uses packets.
func (p *PE) hasCopyEngine() bool {
	return slices.ContainsFunc(p.localLinks(), func(link Link) bool { return link.Path == CopyEngine })
}

// DescribeLinks fills in what link.h reads. The links of a machine that have a queue share one threshold.
func (p *PE) DescribeLinks(c *abi.Context) {
	c.Threshold, c.PacketLinks, c.AtomicLinks = Never, 0, 0
	for i, link := range p.localLinks() {
		if link.Queue != NoQueue {
			c.Threshold = uint64(link.Threshold)
			c.PacketLinks |= 1 << i
		}
		if link.Atomics == NativeAtomics {
			c.AtomicLinks |= 1 << i
		}
		c.Crossovers[i] = uint32(min(link.Crossover, abi.NoCrossover))
	}
}

// NetworkProxy is the proxy of a PE's rings to remote PEs.
type NetworkProxy interface {
	Address() ([]byte, error)
	Allow(pe int, address []byte) error
	Connect(pe int, address []byte) error
	Report() (netproxy.Report, error)
	Drop(pe int) error
	Renew(pe int, term uint32) error
}

func (p *PE) place() drain.Place {
	return drain.Place{Me: p.Me, PEs: p.PEs, FirstNear: p.Home.First, Near: p.Home.Count, Loopback: p.HostPEs == p.PEs, ListenAt: p.ListenAt}
}

// AwaitNetwork waits until every remote PE has answered the network proxy's Connect.
func (p *PE) AwaitNetwork(ctx context.Context) error {
	const pollPeriod, leastTimeout = 200 * time.Microsecond, 5 * time.Second
	timeout := max(p.Timeout, leastTimeout)
	start, limit := time.Now(), control.Deadline{PE: &p.PE, Timeout: timeout}
	for pe, ring := range p.remoteRings {
		for answered := p.Near(pe) || p.IsExcluded(pe); !answered; {
			var err error
			if answered, err = ring.State(); !answered && err == nil && limit.Passed(time.Since(start), control.NoPE) && p.Aborted() == nil {
				err = fmt.Errorf("no answer in %v", timeout)
			}
			if err != nil {
				return fmt.Errorf("shmem: PE %d cannot reach PE %d through UCX (%w): set UCX_NET_DEVICES to a network "+
					"that all machines share, and open its ports, which UCX_TCP_PORT_RANGE can fix; "+
					"if it translates addresses, set MOESHMEM_UCX_PORTS=open", p.Me, pe, err)
			}
			if err := cmp.Or(context.Cause(ctx), p.Aborted()); err != nil {
				return err
			}
			if !answered {
				time.Sleep(pollPeriod)
			}
		}
	}
	return nil
}

// LinkFaults implements control.DataPlane.
func (p *PE) LinkFaults(peer int) (faults string) {
	if peer >= 0 && peer < p.PEs && !p.Near(peer) {
		if _, err := p.remoteRings[peer].State(); err != nil {
			faults = fmt.Sprintf(" (the link is broken: %v)", err)
		}
	}
	if err := p.proxyFailure.Load(); err != nil {
		faults += fmt.Sprintf(" (%v)", *err)
	}
	return faults
}

// CheckReadable refuses to ask a PE for data once it is excluded, as its heap can no longer be trusted.
// Call it after a wait for a remote PE's data too, since exclusion ends that wait with no data.
func (p *PE) CheckReadable(pe int) error {
	if masked := p.Masked(); pe >= 0 && pe < p.PEs && masked.Has(pe) {
		return fmt.Errorf("shmem: PE %d is masked: nothing can be read from it", pe)
	}
	return nil
}
