package endpoint

import (
	"slices"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

func (c *CPU) submit(pe int, slot sdma.Slot) (uint64, error) {
	cursor, ok := c.rings[pe].Submit(slot, func(cursor *atomic.Uint64, target uint64) bool {
		if c.rings[pe].IsReadPtr(cursor) {
			c.waits[pe].ringFull.Add(1)
		}
		return c.awaitProxy(pe, func() bool { return cursor.Load() >= target })
	})
	if !ok {
		return 0, c.StalledOnQueue(pe)
	}
	if c.Near(pe) {
		c.proxy.Kick()
	} else {
		c.remote.Kick()
	}
	c.Wake(c.Me) // another producer may be waiting for its turn
	return cursor, nil
}

// AwaitQueue waits until the packets before cursor in the ring to pe are complete.
func (c *CPU) AwaitQueue(pe int, cursor uint64) error {
	if !c.awaitProxy(pe, func() bool { return c.rings[pe].Done() >= cursor }) {
		return c.StalledOnQueue(pe)
	}
	return nil
}

// SubmitCopy queues a copy between memory that the proxy reaches, in the ring to a near PE. It returns the cursor past it.
func (c *CPU) SubmitCopy(pe int, dst, src []byte) (cursor uint64, err error) {
	return c.submitCopy(pe, shm.Address(dst), shm.Address(src), uint64(len(src)))
}

func (c *CPU) submitCopy(pe int, dst, src, length uint64) (cursor uint64, err error) {
	for at := uint64(0); at < length; at += abi.MaxCopyBytes {
		bytes := min(length-at, abi.MaxCopyBytes)
		packet := sdma.Packet{Op: sdma.Copy, Dst: dst + at, Src: src + at, Bytes: bytes}
		if cursor, err = c.submit(pe, sdma.Slot{packet}); err != nil {
			return 0, err
		}
		c.traffic[pe].packets.Add(1)
		c.traffic[pe].packetBytes.Add(bytes)
	}
	return cursor, nil
}

// SubmitStaged borrows a staging buffer as long as dst, has pack fill it, and queues its copy to a near PE.
func (c *CPU) SubmitStaged(pe int, dst []byte, pack func(buffer []byte)) error {
	return c.withStaging(c.staging, pe, func(buffer stagingBuffer) (uint64, error) {
		pack(buffer.memory[:len(dst)])
		return c.SubmitCopy(pe, dst, buffer.memory[:len(dst)])
	})
}

// withStaging lends use a buffer that no packet names any more. use returns the cursor past its own packet to pe.
func (c *CPU) withStaging(pool chan stagingBuffer, pe int, use func(stagingBuffer) (uint64, error)) (err error) {
	buffer := <-pool // every borrower returns its buffer within a deadline
	defer func() { pool <- buffer }()
	if err := c.AwaitQueue(buffer.pe, buffer.cursor); err != nil {
		return err
	}
	buffer.cursor, err = use(buffer)
	buffer.pe = pe
	return err
}

// Reaches says whether the proxy can reach this local memory.
func (c *CPU) Reaches(memory []byte) bool {
	holds := func(region []byte) bool {
		offset := shm.Address(memory) - shm.Address(region)
		return offset < uint64(len(region)) && len(memory) <= len(region)-int(offset)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return holds(c.Heaps[c.Me].Host) || slices.ContainsFunc(c.private, holds)
}
