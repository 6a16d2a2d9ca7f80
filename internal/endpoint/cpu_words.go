package endpoint

import (
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Atomic implements Issuer.
func (c *CPU) Atomic(a Atomic, pe int) (uint64, error) {
	if !c.Near(pe) {
		return c.atomicRemote(a, pe)
	}
	held := shm.Update(c.Heaps[pe].Host[a.Offset:][:a.Bytes], a.Op, a.Value, a.Expected)
	c.Wake(pe)
	return held, nil
}

// WaitUntil implements Queue.
func (c *CPU) WaitUntil(offset int64, comparison uint32, value uint64) (seen uint64, err error) {
	word := c.Word(c.Me, offset)
	if !c.Await(func() bool {
		seen = word.Load() // pairs with Signal, Atomic or the proxy's store
		return Compare(seen, comparison, value)
	}) {
		err = c.stalledOnWord(seen)
	}
	return seen, err
}

// load reads the words from the start of memory.
func (w Words) load(values []uint64, memory []byte) {
	for i := range values {
		// Both loads pair with Signal, Atomic or the proxy's store.
		if at := memory[int64(i)*w.Bytes:]; w.Bytes == 8 {
			values[i] = shm.At[atomic.Uint64](at).Load()
		} else {
			values[i] = uint64(shm.At[atomic.Uint32](at).Load())
		}
	}
}

// Watch implements Endpoint.
func (c *CPU) Watch(w Words, ready func(values []uint64) bool) error {
	values := make([]uint64, w.Count)
	if !c.Await(func() bool {
		w.load(values, c.Heaps[c.Me].Host[w.Offset:])
		return ready(values)
	}) {
		return c.Stalled(-1, awaitedWords)
	}
	return nil
}

// Barrier implements Queue, as kernels/include/moeshmem/team.h does.
func (c *CPU) Barrier(team abi.Team) error {
	if err := c.Quiet(); err != nil {
		return err
	}
	c.RaceOrder.Add(1)
	var members abi.PESet
	for rank := range team.Size {
		pe := int(team.Start + rank*team.Stride)
		members.Add(pe)
		c.barriers[pe]++
		// Pairs with the load below.
		if err := c.Signal(Signal{Offset: 8 * int64(c.Me), Value: c.barriers[pe]}, pe); err != nil {
			return err
		}
	}
	needs := func(pe int) bool {
		skipped := c.Skipped()
		return members.Has(pe) && !skipped.Has(pe)
	}
	for rank := range team.Size {
		pe := int(team.Start + rank*team.Stride)
		if !c.AwaitMember(needs, c.Timeout, &pe, func() bool { return c.Word(c.Me, 8*int64(pe)).Load() >= c.barriers[pe] || !needs(pe) }) {
			return c.Stalled(c.DeadOr(pe, needs), awaitedBarrier)
		}
	}
	c.RaceOrder.Load()
	return nil
}

// MembershipChanged implements Endpoint. PEs may differ on how many barriers they began, so all count on from the
// new generation's first.
func (c *CPU) MembershipChanged() error {
	for pe := range c.barriers {
		c.barriers[pe] = c.Membership().FirstCount()
	}
	return nil
}
