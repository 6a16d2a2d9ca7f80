package netproxy

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// A blocking call that times out on a slow PE returns its buffer to the caller while its packets are still under way.
// It then withdraws the buffer: puts continue from a copy of their source, and the answers to gets are discarded. The
// connection stays usable, so that the PE can be recovered.

// addressRange is a range of addresses, as producers see them.
type addressRange struct{ begin, end uint64 }

func rangeOf(r drain.Region) addressRange { return addressRange{r.Base, r.Base + r.Bytes} }

func (s addressRange) overlaps(other addressRange) bool {
	return max(s.begin, other.begin) < min(s.end, other.end)
}

// covering returns the smallest range that holds both.
func (s addressRange) covering(other addressRange) addressRange {
	if s == (addressRange{}) {
		return other
	}
	return addressRange{min(s.begin, other.begin), max(s.end, other.end)}
}

// answer says where the data that an entry asks for goes. Adjacent gets are joined,
// so only a part of it may have been withdrawn.
type answer struct {
	to        drain.Region
	withdrawn []addressRange
}

func (a answer) deliver(local Memory, data []byte) {
	if len(a.withdrawn) == 0 {
		local.write(a.to, data)
		return
	}
	whole, hole := rangeOf(a.to), a.withdrawn[0]
	for _, kept := range []addressRange{{whole.begin, min(whole.end, hole.begin)}, {max(whole.begin, hole.end), whole.end}} {
		if kept.begin < kept.end {
			part := a.to.Slice(kept.begin-whole.begin, kept.end-kept.begin)
			answer{part, a.withdrawn[1:]}.deliver(local, data[kept.begin-whole.begin:kept.end-whole.begin])
		}
	}
}

var errWithdrawn = errors.New("memory was taken back while the NIC was using it")

// withdraw ensures that no packet already submitted reads or writes memory from now on.
func (c *connection) withdraw(memory drain.Region) error {
	if c.endpoint == nil {
		return nil
	}
	if c.reader.HasWork() {
		if err := c.reader.Drain(c.transport.memory); err != nil {
			return err
		}
	}
	gone := rangeOf(memory)
	if c.isTransferring(gone) {
		// Only closing the endpoint stops a put or a get. This is rare, as they need only the peer's NIC.
		c.fail(errWithdrawn)
		c.closeEndpoint()
		return nil
	}
	for i := c.sent; i < len(c.steps); i++ {
		if s := &c.steps[i]; rangeOf(s.zeroCopy).overlaps(gone) {
			s.zeroCopy = c.snapshot(s.zeroCopy)
		}
	}
	for i := range c.tasks {
		switch t := &c.tasks[i]; {
		case t.cursor != 0 || !rangeOf(t.local).overlaps(gone):
		case t.entry.kind == entryWrite:
			t.local, t.registered = c.snapshot(t.local), nil
		default:
			t.withdrawn = append(t.withdrawn, gone)
		}
	}
	for i := range c.awaited {
		if a := &c.awaited[i]; rangeOf(a.to).overlaps(gone) {
			a.withdrawn = append(slices.Clip(a.withdrawn), gone) // the chunks of a task share its list
		}
	}
	return c.transport.local.sync()
}

// isTransferring says whether a UCX put or get may be using memory.
func (c *connection) isTransferring(memory addressRange) bool {
	for i := range c.steps {
		if s := &c.steps[i]; s.transferred.overlaps(memory) && !c.hasTransferred(s) {
			return true
		}
	}
	return false
}

// snapshot returns a copy of a region. The copy is complete after the next sync.
func (c *connection) snapshot(of drain.Region) drain.Region {
	memory := make([]byte, of.Bytes)
	for at := uint64(0); at < of.Bytes; at += mostEntryBytes {
		chunk := of.Slice(at, min(of.Bytes-at, mostEntryBytes))
		c.transport.local.read(memory[at:][:chunk.Bytes], chunk)
	}
	return drain.HostRegion(memory)
}

// serveWithdrawal answers a kernel's request, if there is one. Its atomics pair with those of sdma::withdraw, in queue.h.
func (c *connection) serveWithdrawal() (served bool, err error) {
	request := c.ring.withdrawal
	asked := atomic.LoadUint64(&request.Asked)
	if asked == request.Done {
		return false, nil
	}
	err = c.withdraw(drain.Region{Base: request.Base, Bytes: request.Bytes})
	atomic.StoreUint64(&request.Done, asked)
	return true, err
}
